"""Measures a finished network, on its own task and on its bases' tasks, and stores the result."""

import dataclasses
from typing import Any

import numpy as np

from abstraction_jax.data.dataset import Split
from abstraction_jax.digests import digest
from abstraction_jax.experiments import costs, machine, model_file
from abstraction_jax.experiments.data_store import DataStore
from abstraction_jax.experiments.planning import PAPER_BASE
from abstraction_jax.experiments.runs import Run
from abstraction_jax.experiments.store import Store
from abstraction_jax.experiments.tasks import PAPER_SIZES, OwnTask, StimulusTask
from abstraction_jax.models.model import Model
from abstraction_jax.models.shapes import parameter_count
from abstraction_jax.training.loop import Curve

_SAMPLES = 12


class Recorder:
    """Records the members of one group."""

    def __init__(self, first: Run, store: Store, data: DataStore, digests: dict[str, str]) -> None:
        self._store, self._digests = store, digests
        self._old_tasks = []
        for base in first.prerequisites:
            alone, test = store.model(base), data.split(base.task, "test")[0]
            self._old_tasks.append((base, alone.ids[-1], test, _error(alone, test)))

    def record(self, run: Run, model: Model, test: Split, curve: Curve, seconds: float) -> None:
        model_file.save(model, self._store.model_path(run))
        model = self._store.model(run)  # Everything is measured on what the file really holds.
        correct = model.correct(test)
        old_tasks = [
            {
                "run": base.id,
                "task": base.task.name,
                "before": before,
                "after": _error(model, examples, model.ids.index(column)),
            }
            for base, column, examples, before in self._old_tasks
        ]
        result = {
            "description": run.describe(),
            "condition": run.condition,
            "method": "block" if run.bases else "scratch",
            "bases": sorted(Model(model.columns[:-1]).tasks),
            "base_settings": _base_settings(run),
            "trainable_params": parameter_count(model.columns[-1].params),
            "operations": costs.operations(run)._asdict(),
            "curve": dataclasses.asdict(curve),
            "seconds": seconds,
            "test_wrong": int((~correct).sum()),
            "majority_wrong": int(len(correct) - np.bincount(test.labels).max()),
            "old_tasks": old_tasks,
            "digests": self._digests,
            "data": digest([self._digests[name] for name in ("train", "valid", "test")]),
            "environment": machine.environment(),
        }
        samples = {"inputs": test.inputs[:_SAMPLES], "labels": test.labels[:_SAMPLES]}
        self._store.write_result(run, result, {"correct": correct, **samples})


def _error(model: Model, examples: Split, position: int = -1) -> float:
    return 100 * int((~model.correct(examples, position)).sum()) / len(examples.labels)


def _base_settings(run: Run) -> str:
    """Says how the bases differ from those that naming their tasks gives by default."""
    found = {"paired_bases"} if run.paired else set()
    for base in run.bases:
        if not isinstance(base, Run):
            found.add(f"saved={base.id[:8]}")
            continue
        usual: dict[str, Any] = {"arch": PAPER_BASE, **vars(base.task.default_recipe)}
        actual: dict[str, Any] = {"arch": str(base.arch), **vars(base.recipe)}
        if isinstance(base.task, StimulusTask):
            usual |= {f"{name}_size": size for name, size in PAPER_SIZES._asdict().items()}
            actual |= {f"{name}_size": size for name, size in base.task.sizes._asdict().items()}
        elif not isinstance(run.task, OwnTask):  # A file may be named after one of the six tasks.
            found.add(f"base_data={base.task.content[:8]}")
        found |= {f"base_{name}={value}" for name, value in actual.items() if value != usual[name]}
    return " ".join(sorted(found))
