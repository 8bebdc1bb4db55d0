"""Checks an experiment's settings and expands them into runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from abstraction_jax.data.preparing import describe_shape
from abstraction_jax.errors import UserError, require_range
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.footprint import footprint_of
from abstraction_jax.models.kinds import network_class
from abstraction_jax.models.preprocessing import can_convert
from abstraction_jax.planning import controls, variants
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import NETWORK, RECIPE, SIZES, pick
from abstraction_jax.planning.runs import Base, Run, all_bases
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask
from abstraction_jax.randomness import MAX_SEED
from abstraction_jax.store.workdir import SequenceStep
from abstraction_jax.training.recipe import Recipe

PAPER_BASE = "NN-200-100-50"
PAPER_REPETITIONS = 5
MAX_PARAMETERS = 500_000_000
RATE_FACTORS = (0.3, 1, 3)
# The paper's recipe counts in epochs, so on a small set it would stop before it has begun to learn.
# A comparison must not be won that way. The defaults for users' data allow for this already.
ENOUGH_STEPS = {"min_epoch_steps": 1000, "patience": 10, "break_ties": True}

_RANGES = {
    "repetitions": (1, 1000),
    "seed": (0, MAX_SEED),
    "data_seed": (0, MAX_SEED),
    "folds": (2, 100),
    "image_size": (2, 1024),
    "pixel_max": (1e-6, 1e12),
    "best_bases": (1, 1000),
    **{prefix + size: (2, 5_000_000) for prefix in ("", "base_") for size in SIZES},
}


@dataclasses.dataclass(frozen=True)
class Step:
    """One task of an experiment: the repetitions asked for, and those of each control."""

    runs: tuple[Run, ...]
    controls: tuple[tuple[Run, ...], ...]

    @property
    def stage(self) -> SequenceStep:
        firsts = [repetitions[0] for repetitions in self.controls]
        scratch = next((run.id for run in firsts if run.method == "scratch"), "")
        carried = [run.id for run in firsts if run.method in controls.CARRIED]
        return SequenceStep(self.runs[0].id, scratch, carried)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The runs that one set of options asks for.

    Attributes:
        folds: for each fold, the steps in the order in which they are learned. Without
            cross-validation there is one fold, and without a sequence it has one step.
        table: labels, joined by +, that group experiments in the report.
        row: where it stands in its sweep, or 0.
    """

    folds: tuple[tuple[Step, ...], ...]
    table: str = ""
    row: int = 0

    @property
    def labels(self) -> list[str]:
        return [label for item in self.table.split("+") if (label := item.strip())]

    @property
    def runs(self) -> list[Run]:
        steps = (step for steps in self.folds for step in steps)
        return [run for step in steps for some in (step.runs, *step.controls) for run in some]

    @property
    def sequences(self) -> list[list[SequenceStep]]:
        return [[step.stage for step in steps] for steps in self.folds if len(steps) > 1]

    @property
    def comparisons(self) -> dict[str, list[str]]:
        """The conditions of each block's controls, by the block's condition."""
        return {
            step.runs[0].condition: [repetitions[0].condition for repetitions in step.controls]
            for steps in self.folds
            for step in steps
            if step.controls
        }


def plan(options: Mapping[str, Any], catalog: Catalog) -> Experiment:
    """Returns the experiment that typed options describe, or says what is wrong with them."""
    require_ranges(options)
    if bool(options.get("task")) == bool(options.get("sequence")):
        raise UserError("Give either a task to learn (--task) or a list of them (--sequence).")
    if "best_bases" in options and (options.get("sequence") or not options.get("bases")):
        raise UserError("best_bases chooses among the --bases of one --task.")
    folds = range(options.get("folds", 1))
    return Experiment(tuple(_Planner(options, catalog, fold).steps() for fold in folds))


def require_ranges(options: Mapping[str, Any]) -> None:
    for name, limits in _RANGES.items():
        if name in options:
            require_range(name, options[name], *limits)


def new_run(
    task: Task, arch: Architecture, recipe: Mapping[str, Any], seed: int, bases: Sequence[Base] = ()
) -> Run:
    """Returns a first repetition, with the default recipe where `recipe` is silent."""
    if arch.is_block and not bases:
        raise UserError(f"{arch} is a block and needs bases. For a network by itself, use NN.")
    if bases and not arch.is_block:
        raise UserError(f"{arch} cannot read bases. Use a block, such as BA-0-50-50.")
    run = Run(task, arch, _recipe(task, [arch], recipe), seed, bases=all_bases(bases))
    if run.recipe.pretrain_epochs and not network_class(arch.kind).CAN_PRETRAIN:
        raise UserError(f"pretrain_epochs is for dense networks, not for {arch}.")
    for base in (base.outline for base in run.bases):
        if not can_convert(task.card.shape, base.shape):
            raise UserError(
                f"{task.name} has {describe_shape(task.card.shape)}, but the base {base.name} "
                f"takes {describe_shape(base.shape)}."
            )
    if (count := run.outline.size.stored) > MAX_PARAMETERS:
        raise UserError(f"{run} has {count:,} parameters. The limit is {MAX_PARAMETERS:,}.")
    return run


def default_arch(task: Task, has_bases: bool) -> str:
    if not has_bases:
        return PAPER_BASE
    # A user's bases may have seen nothing like the new task, so the block also reads the input.
    return "BA-100-50-50" if isinstance(task, UserTask) else "BA-0-50-50"


def _recipe(task: Task, archs: Sequence[Architecture], given: Mapping[str, Any]) -> Recipe:
    """Where several kinds of column would have different defaults, the lowest suits them all."""
    each = [vars(task.default_recipe) | network_class(arch.kind).RECIPE for arch in archs]
    return Recipe(**{name: min(own[name] for own in each) for name in RECIPE} | dict(given))


def _strongest(default: Architecture, bases: Sequence[Base]) -> Architecture:
    """Returns what to train from scratch. Against an MLP, a saved CNN would pass for transfer."""
    archs = {default: 0}
    for base in (base.outline for base in bases if not isinstance(base, Run)):
        if not base.arch.is_block and base.size.parameters == base.size.stored:
            archs[base.arch] = (
                base.size.hidden_products - footprint_of(default, base.shape, 2).hidden_products
            )
    return max(archs, key=archs.__getitem__)


class _Planner:
    def __init__(self, options: Mapping[str, Any], catalog: Catalog, fold: int) -> None:
        self._options, self._catalog, self._fold = options, catalog, fold
        self._seed, self._settings = options.get("seed", 0), pick(options, NETWORK)
        name = options.get("base_arch", PAPER_BASE)
        base_arch = Architecture.parse(name, **pick(options, NETWORK, "base_"))
        if base_arch.is_block:
            raise UserError(
                f"base_arch must be a network without bases, not the block {base_arch}."
            )
        self._bases = [b for name in options.get("bases", ()) for b in self._base(name, base_arch)]
        rival = base_arch if "base_arch" in options else _strongest(base_arch, self._bases)
        # A network from scratch gets whatever help the block gets, such as bagging.
        self._plain = rival.changed(**{n: v for n, v in self._settings.items() if n in rival})
        self._names = options.get("sequence") or (options["task"],)
        asked = controls.asked_for(options, all(isinstance(base, Run) for base in self._bases))
        self._controls = asked if self._bases or len(self._names) > 1 else ()
        self._beyond_scratch = bool(set(self._controls) - {"scratch"})

    def steps(self) -> tuple[Step, ...]:
        tasks = [self._catalog.task(name, self._options, fold=self._fold) for name in self._names]
        own = [isinstance(task, UserTask) for task in tasks]
        if "folds" in self._options and not all(own):
            raise UserError("folds is for your own data. The six tasks have test sets of any size.")
        count = self._options.get("repetitions", 1 if any(own) else PAPER_REPETITIONS)
        paired = self._options.get("paired_bases", False)

        def repetitions(run: Run) -> tuple[Run, ...]:
            varies = paired or run.method != "base_as_is"
            return tuple(variants.repeated(run, i, paired) for i in range(count if varies else 1))

        steps, bases = [], self._bases
        rivals: dict[str, list[Run]] = {}
        for task in tasks:
            self._catalog.require_unseen_test_set(task, bases)
            run, rivals = self._step(task, bases, rivals)
            others = (repetitions(each) for some in rivals.values() for each in some)
            steps.append(Step(repetitions(run), tuple(others)))
            bases = [run]
        return tuple(steps)

    def _step(
        self, task: Task, bases: Sequence[Base], earlier: Mapping[str, list[Run]]
    ) -> tuple[Run, dict[str, list[Run]]]:
        """Returns the first repetition of a task's network, and of each of its controls."""
        given, rates = pick(self._options, RECIPE), self._rates(task)
        if (rates or self._beyond_scratch) and isinstance(task, StimulusTask):
            given = ENOUGH_STEPS | given
        run = new_run(task, self._arch(task, bool(bases)), given, self._seed, bases)
        judge = variants.searched(run, rates)
        if (keep := self._options.get("best_bases", 0)) > len(run.bases):
            raise UserError(f"best_bases is {keep}, but there are only {len(run.bases)} bases.")
        if 0 < keep < len(run.bases):
            judge = dataclasses.replace(judge, is_trial=True)
            run = dataclasses.replace(run, judge=judge, keep=keep)

        strengths = self._options.get("ewc_strength") or (controls.EWC_STRENGTH,)
        rivals = controls.Rivals(
            run, judge, self._plain, lambda archs: _recipe(task, archs, given), strengths
        )
        others = {
            name: [
                variants.searched(each, () if name == "base_as_is" else rates)
                for each in rivals.of(name, earlier.get(name, ()))
            ]
            for name in (self._controls if bases else ())
        }
        return variants.searched(run, rates), others

    def _arch(self, task: Task, has_bases: bool) -> Architecture:
        asked = self._options.get("arch")
        begins_sequence = asked and len(self._names) > 1 and Architecture.parse(asked).is_block
        if not has_bases and (begins_sequence or not asked):
            return self._plain if len(self._names) > 1 else self._plain.changed(**self._settings)
        return Architecture.parse(asked or default_arch(task, has_bases), **self._settings)

    def _rates(self, task: Task) -> Sequence[float]:
        if "search_rates" in self._options or not self._beyond_scratch:
            return self._options.get("search_rates", ())
        usual = self._options.get("learning_rate", task.default_recipe.learning_rate)
        return [float(f"{factor * usual:.6g}") for factor in RATE_FACTORS]

    def _base(self, name: str, arch: Architecture) -> Sequence[Base]:
        if saved := self._catalog.saved_columns(name):
            return saved
        task = self._catalog.task(name, self._options, "base_", self._fold)
        return [new_run(task, arch, pick(self._options, RECIPE, "base_"), self._seed)]
