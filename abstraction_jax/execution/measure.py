"""Measures a finished network, on its own task and on its bases' tasks, and stores the result."""

import dataclasses
import functools
from typing import Any

import numpy as np

from abstraction_jax.data.dataset import Split
from abstraction_jax.digests import digest
from abstraction_jax.execution import machine
from abstraction_jax.execution.prepare import Prepared
from abstraction_jax.models import model_file
from abstraction_jax.models.kinds import network_class
from abstraction_jax.models.model import Model, numbered
from abstraction_jax.planning import costs
from abstraction_jax.planning.options import NETWORK
from abstraction_jax.planning.plan import PAPER_BASE
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.tasks import PAPER_SIZES, StimulusTask, UserTask
from abstraction_jax.training import cost, diagnostics
from abstraction_jax.training.ablation import Ablation, Place
from abstraction_jax.training.loop import History

_SAMPLES = 12


class Recorder:
    """Records the members of one group."""

    def __init__(self, setup: Prepared) -> None:
        self._setup, self._store = setup, setup.store

    def record(
        self, run: Run, model: Model, curve: History, seconds: float, first_gradient: list[float]
    ) -> None:
        setup, settled, test = self._setup, self._setup.run, self._setup.data.test
        model_file.save(model, self._store.model_path(run))
        model = self._store.model(run)  # Everything is measured on what the file really holds.
        correct, is_trained = model.correct(test), bool(curve.train_loss)
        described, chosen = settled.describe(), settled.start
        result = {
            "description": run.describe(),
            "settled": {
                key: described.get(key, {}) for key in ("arch", "network", "recipe", "bases")
            },
            "search_rates": [trial.recipe.learning_rate for trial in run.trials],
            "condition": run.condition,
            "method": run.method,
            "bases": numbered(sorted(base.outline.name for base in settled.bases)),
            "start": chosen.outline.name if chosen else "",
            "base_settings": _base_settings(run),
            "trainable_params": model.sizes[-1].parameters if is_trained else 0,
            "operations": (costs.operations(settled) if is_trained else costs.NO_WORK)._asdict(),
            "curve": dataclasses.asdict(curve),
            "seconds": seconds,
            "test_wrong": int((~correct).sum()),
            "majority_wrong": int(len(correct) - np.bincount(test.labels).max()),
            "answered": [base.id for base in setup.answered],
            "old_tasks": [] if run.is_trial else self._old_tasks(model),
            "health": {} if curve.diverged else self._health(model, first_gradient),
            "digests": setup.digests,
            "data": digest([setup.digests[name] for name in ("train", "valid", "test")]),
            "environment": machine.environment(),
        }
        if run.method == "block" and not (run.repetition or run.is_trial):
            result["ablation"] = _ablation(model, setup.data.valid)
        samples = {"inputs": test.inputs[:_SAMPLES], "labels": test.labels[:_SAMPLES]}
        self._store.write_result(run, result, {"correct": correct, **samples})

    def _old_tasks(self, model: Model) -> list[dict[str, Any]]:
        return [
            {
                "run": base.id,
                "task": base.task.name,
                "before": before,
                "after": _error(model, test, i),
                "relearned": self._setup.relearns(base),
            }
            for i, base, test, before in self._before
        ]

    @functools.cached_property
    def _before(self) -> list[tuple[int, Run, Split, float]]:
        found = []
        for position, base in enumerate(self._setup.answered):
            if isinstance(base, Run):
                test = self._setup.data_store.split(base.task, "test")[0]
                found.append((position, base, test, _error(self._setup.model(base), test)))
        return found

    def _health(self, model: Model, first_gradient: list[float]) -> dict[str, Any]:
        train, valid = self._setup.data.train, self._setup.data.valid
        weights = [np.ravel(kernel) for kernel in cost.kernels(model.columns[-1].params).values()]
        return {
            **diagnostics.measure(model, train)._asdict(),
            "first_gradient": first_gradient,
            "confidence": diagnostics.measure(model, valid).confidence,
            "far_confidence": diagnostics.measure(model, diagnostics.far_from(train)).confidence,
            "zero_weights": 100 * float(np.mean(np.concatenate(weights) == 0)),
        }


def _error(model: Model, examples: Split, position: int = -1) -> float:
    return 100 * int((~model.correct(examples, position)).sum()) / len(examples.labels)


def _ablation(model: Model, valid: Split) -> dict[str, dict[str, float]]:
    """Returns the rise in error for each base, without each depth that is read and without all."""
    ablation, names = Ablation(model, valid), Model(model.columns[:-1]).tasks
    removals: dict[tuple[str, str], list[Place]] = {}
    for position, name in enumerate(names):
        removals |= {(name, str(place[1])): [place] for place in ablation.places(position)}
        removals[name, "all"] = ablation.places(position)
    whole, *scores = ablation.scores([[], *removals.values()])
    rises: dict[str, dict[str, float]] = {name: {} for name in names}
    for (name, depth), score in zip(removals, scores, strict=True):
        rises[name][depth] = score.error - whole.error
    return rises


def _base_settings(run: Run) -> str:
    """Says how the bases differ from those that naming their tasks gives by default."""
    found = {"paired_bases"} if run.paired else set()
    for base in run.bases:
        if not isinstance(base, Run):
            found.add(f"saved={base.id[:8]}")
            continue
        usual: dict[str, Any] = {"arch": PAPER_BASE, **vars(base.task.default_recipe)}
        usual |= dict.fromkeys(NETWORK) | network_class(base.arch.kind).RECIPE
        actual = {"arch": str(base.arch), **dict(base.arch.settings), **vars(base.recipe)}
        if isinstance(base.task, StimulusTask):
            usual |= {f"{name}_size": size for name, size in PAPER_SIZES._asdict().items()}
            actual |= {f"{name}_size": size for name, size in base.task.sizes._asdict().items()}
        elif not isinstance(run.task, UserTask):  # A file may be named after one of the six tasks.
            found.add(f"base_data={base.task.content[:8]}")
        found |= {f"base_{name}={value}" for name, value in actual.items() if value != usual[name]}
    return " ".join(sorted(found))
