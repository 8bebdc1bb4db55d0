"""Runs as JSON, so that a batch job trains exactly what was submitted, whatever changes later."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from abstraction_jax import files
from abstraction_jax.data.dataset import Sizes, TaskCard
from abstraction_jax.data.stimuli import Style
from abstraction_jax.errors import UserError
from abstraction_jax.experiments import graph
from abstraction_jax.experiments.runs import Base, ColumnOutline, Run, SavedColumn
from abstraction_jax.experiments.tasks import OwnTask, StimulusTask, Task
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.training.recipe import Recipe


def write(path: Path, runs: Iterable[Run]) -> None:
    runs = list(runs)
    needed = graph.with_prerequisites(runs)
    saved = {
        base.id: base.outline._replace(arch=str(base.outline.arch))  # type: ignore[arg-type]
        for run in needed
        for base in run.bases
        if isinstance(base, SavedColumn)
    }
    described = {
        run.id: {
            **run.describe(),
            "task": dataclasses.asdict(run.task),
            "recipe": dataclasses.asdict(run.recipe),
        }
        for run in needed
    }
    files.write_json(path, {"asked": [run.id for run in runs], "runs": described, "saved": saved})


def read(path: Path) -> list[Run]:
    content = files.read_json(path)
    known: dict[str, Base] = {}
    for column, (name, arch, shape, *counts) in content["saved"].items():
        outline = ColumnOutline(name, Architecture.parse(arch), tuple(shape), *counts)
        known[column] = SavedColumn(column, outline)
    runs = {}
    for name, entry in content["runs"].items():
        runs[name] = known[name] = Run(
            _task(entry["task"]),
            Architecture.parse(entry["arch"]),
            Recipe(**entry["recipe"]),
            bases=tuple(known[base] for base in entry.get("bases", ())),
            **{key: entry[key] for key in ("seed", "repetition", "paired") if key in entry},
        )
        if runs[name].id != name:
            raise UserError(f"{path} was written by a release with other maths. Submit it again.")
    return [runs[name] for name in content["asked"]]


def _task(entry: dict[str, Any]) -> Task:
    sizes = Sizes(*entry["sizes"])
    if "style" in entry:
        return StimulusTask(entry["name"], sizes, Style(**entry["style"]))
    return OwnTask(**{**entry, "card": TaskCard.from_json(entry["card"]), "sizes": sizes})
