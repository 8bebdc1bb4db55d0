"""Checks an experiment's settings and expands them into runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from abstraction_jax.data.preparing import describe_shape
from abstraction_jax.errors import UserError, require_range, suggestion
from abstraction_jax.experiments.catalog import Catalog
from abstraction_jax.experiments.options import RECIPE, SIZES, pick
from abstraction_jax.experiments.runs import Base, Run, all_bases
from abstraction_jax.experiments.store import Stage
from abstraction_jax.experiments.tasks import OwnTask, Task
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.view import can_convert
from abstraction_jax.randomness import MAX_SEED

PAPER_BASE = "NN-200-100-50"
PAPER_REPETITIONS = 5
CONTROLS = ("scratch",)
MAX_PARAMETERS = 500_000_000

_RANGES = {
    "repetitions": (1, 1000),
    "seed": (0, MAX_SEED),
    "data_seed": (0, MAX_SEED),
    "folds": (2, 100),
    "image_size": (2, 1024),
    "pixel_max": (1e-6, 1e12),
    **{prefix + size: (2, 5_000_000) for prefix in ("", "base_") for size in SIZES},
}


@dataclasses.dataclass(frozen=True)
class Step:
    """One task of an experiment: the repetitions asked for, and those to compare them with."""

    runs: tuple[Run, ...]
    controls: tuple[Run, ...]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The runs that one set of options asks for.

    Attributes:
        folds: for each fold, the steps in the order in which they are learned. Without
            cross-validation there is one fold, and without a sequence it has one step.
        table: a label that groups experiments in the report.
    """

    folds: tuple[tuple[Step, ...], ...]
    table: str = ""

    @property
    def runs(self) -> list[Run]:
        return [run for steps in self.folds for step in steps for run in step.runs + step.controls]

    @property
    def sequences(self) -> list[list[Stage]]:
        return [
            [Stage(*(run.id for run in (step.runs[0], *step.controls[:1]))) for step in steps]
            for steps in self.folds
            if len(steps) > 1
        ]


def plan(options: Mapping[str, Any], catalog: Catalog, table: str = "") -> Experiment:
    """Returns the experiment that typed options describe, or says what is wrong with them."""
    require_ranges(options)
    if bool(options.get("task")) == bool(options.get("sequence")):
        raise UserError("Give either a task to learn (--task) or a list of them (--sequence).")
    folds = range(options.get("folds", 1))
    return Experiment(tuple(_Planner(options, catalog, fold).steps() for fold in folds), table)


def require_ranges(options: Mapping[str, Any]) -> None:
    for name, limits in _RANGES.items():
        if name in options:
            require_range(name, options[name], *limits)


def new_run(
    task: Task, arch: Architecture, recipe: Mapping[str, Any], seed: int, bases: Sequence[Base] = ()
) -> Run:
    """Returns a first repetition, with the task's default recipe where `recipe` is silent."""
    if arch.is_block and not bases:
        raise UserError(f"{arch} is a block and needs bases. For a network by itself, use NN.")
    if bases and not arch.is_block:
        raise UserError(f"{arch} cannot read bases. Use a block, such as BA-0-50-50.")
    settings = dataclasses.replace(task.default_recipe, **recipe)
    run = Run(task, arch, settings, seed, bases=all_bases(bases))
    for base in (base.outline for base in run.bases):
        if not can_convert(task.card.shape, base.shape):
            raise UserError(
                f"{task.name} has {describe_shape(task.card.shape)}, but the base {base.name} "
                f"takes {describe_shape(base.shape)}."
            )
    if run.outline.parameters > MAX_PARAMETERS:
        raise UserError(
            f"{run} has {run.outline.parameters:,} parameters. The limit is {MAX_PARAMETERS:,}."
        )
    return run


def default_arch(task: Task, has_bases: bool) -> str:
    if not has_bases:
        return PAPER_BASE
    # A user's bases may have seen nothing like the new task, so the block also reads the input.
    return "BA-100-50-50" if isinstance(task, OwnTask) else "BA-0-50-50"


@dataclasses.dataclass
class _Planner:
    options: Mapping[str, Any]
    catalog: Catalog
    fold: int

    def steps(self) -> tuple[Step, ...]:
        plain = Architecture.parse(self.options.get("base_arch", PAPER_BASE))
        if plain.is_block:
            raise UserError(f"base_arch must be a network without bases, not the block {plain}.")
        asked = Architecture.parse(self.options["arch"]) if self.options.get("arch") else None
        controls = self._controls()
        names = self.options.get("sequence") or (self.options["task"],)
        tasks = [self.catalog.task(name, self.options, fold=self.fold) for name in names]
        own = [isinstance(task, OwnTask) for task in tasks]
        if "folds" in self.options and not all(own):
            raise UserError("folds is for your own data. The six tasks have test sets of any size.")
        count = self.options.get("repetitions", 1 if any(own) else PAPER_REPETITIONS)
        bases = [base for name in self.options.get("bases", ()) for base in self._base(name, plain)]

        steps = []
        for task in tasks:
            self.catalog.require_unseen_test_set(task, bases)
            arch = asked or Architecture.parse(default_arch(task, bool(bases)))
            if not bases and (asked is None or (asked.is_block and len(tasks) > 1)):
                arch = plain  # A sequence begins with an ordinary network.
            run = self._run(task, arch, bases=bases)
            others = [self._run(task, plain)] if bases and "scratch" in controls else []
            runs, rivals = (
                tuple(self._repetition(first, i) for first in firsts for i in range(count))
                for firsts in ([run], others)
            )
            steps.append(Step(runs, rivals))
            bases = [runs[0]]
        return tuple(steps)

    def _controls(self) -> tuple[str, ...]:
        known = (*CONTROLS, "all", "none")
        names = tuple(name.lower() for name in self.options.get("controls", ("scratch",)))
        for name in names:
            if name not in known:
                raise UserError(
                    f"Unknown control {name!r}.{suggestion(name, known)} "
                    f"Choose from {', '.join(known)}."
                )
        return CONTROLS if "all" in names else names

    def _base(self, name: str, arch: Architecture) -> Sequence[Base]:
        return self.catalog.saved_columns(name) or [
            self._run(self.catalog.task(name, self.options, "base_", self.fold), arch, "base_")
        ]

    def _run(
        self, task: Task, arch: Architecture, prefix: str = "", bases: Sequence[Base] = ()
    ) -> Run:
        recipe = pick(self.options, RECIPE, prefix)
        return new_run(task, arch, recipe, self.options.get("seed", 0), bases)

    def _repetition(self, run: Run, repetition: int) -> Run:
        if not (self.options.get("paired_bases") and run.prerequisites):
            return dataclasses.replace(run, repetition=repetition)
        # Ancestors come first, so that each is renumbered once however long the chain is.
        renumbered: dict[str, Base] = {}
        for old in (*sorted(run.prerequisites, key=lambda base: len(base.bases)), run):
            bases = all_bases(renumbered.get(base.id, base) for base in old.bases)
            paired = bool(old.prerequisites)
            new = dataclasses.replace(old, repetition=repetition, bases=bases, paired=paired)
            renumbered[old.id] = new
        return new
