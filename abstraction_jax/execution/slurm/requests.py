"""Runs as JSON, so that a batch job trains exactly what was submitted, whatever changes later."""

import base64
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from abstraction_jax import files
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Sizes
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.planning.runs import (
    PLAIN_FIELDS,
    PlannedBase,
    Run,
    SavedBase,
    with_prerequisites,
)
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.recipe import Recipe


def write(path: Path, runs: Iterable[Run]) -> None:
    runs = list(runs)
    needed = with_prerequisites(runs)
    saved = sorted({base.id for run in needed for base in run.bases if not isinstance(base, Run)})
    described = {
        run.id: {
            **run.describe(),
            "task": _task_entry(run.task),
            "recipe": dataclasses.asdict(run.recipe),
        }
        for run in needed
    }
    # A task's fingerprints are long and many runs share them, so they are written only once.
    tasks = {run.task for run in needed if isinstance(run.task, UserTask)}
    seen = {task.content: base64.b64encode(task.card.seen).decode() for task in tasks}
    asked = [run.id for run in runs]
    files.write_json(path, {"asked": asked, "runs": described, "saved": saved, "seen": seen})


def read(path: Path, store: Store) -> list[Run]:
    content = files.read_json(path)
    known: dict[str, PlannedBase] = {
        name: SavedBase.of(store.imported_base(name)) for name in content["saved"]
    }
    runs: dict[str, Run] = {}
    for name, entry in content["runs"].items():
        runs[name] = known[name] = Run(
            _task(entry["task"], content["seen"]),
            Architecture.parse(entry["arch"], **entry.get("network", {})),
            Recipe(**entry["recipe"]),
            bases=tuple(known[base] for base in entry.get("bases", ())),
            start=known.get(entry.get("start")),
            trials=tuple(runs[trial] for trial in entry.get("trials", ())),
            judge=runs.get(entry.get("judge")),
            **{key: entry[key] for key in PLAIN_FIELDS if key in entry},
        )
        if runs[name].id != name:
            raise UserError(f"{path} was written by a release with other maths. Submit it again.")
    return [runs[name] for name in content["asked"]]


def _task_entry(task: Task) -> dict[str, Any]:
    card = {"card": task.card.to_json()} if isinstance(task, UserTask) else {}
    return dataclasses.asdict(task) | card


def _task(entry: dict[str, Any], seen: dict[str, str]) -> Task:
    sizes = Sizes(*entry["sizes"])
    if "style" in entry:
        return StimulusTask(entry["name"], sizes, Style.from_stored(entry["style"]))
    card = TaskCard.from_json(entry["card"], base64.b64decode(seen[entry["content"]]))
    return UserTask(**{**entry, "card": card, "sizes": sizes})
