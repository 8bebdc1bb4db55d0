"""Checks an experiment's settings and expands them into runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abstraction_jax.data import kinds
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.footprint import footprint_of
from abstraction_jax.models.pretrained import opening
from abstraction_jax.planning import controls, defaults, heads, networks
from abstraction_jax.planning.catalog import Catalog, Needs, Supplied
from abstraction_jax.planning.controls import PROBE, SCRATCH, Control
from abstraction_jax.planning.options import NETWORK, RECIPE, Options, Watched, pick
from abstraction_jax.planning.runs import (
    PlannedBase,
    Run,
    all_bases,
    repeated,
    searched,
    with_prerequisites,
)
from abstraction_jax.planning.tasks import Task

RATE_FACTORS = (0.3, 1, 3)


class SequenceStep(NamedTuple):
    """One task of a sequence, as the ids of first repetitions."""

    run: str
    scratch: str = ""
    carried: Sequence[str] = []  # The controls that take one network from task to task.


@dataclasses.dataclass(frozen=True)
class Step:
    """One task of an experiment: the repetitions asked for, and those of each control."""

    runs: tuple[Run, ...]
    controls: tuple[tuple[Run, ...], ...]

    @property
    def ids(self) -> SequenceStep:
        firsts = [(controls.method(runs[0].method), runs[0].id) for runs in self.controls]
        scratch = next((run for control, run in firsts if control is SCRATCH), "")
        return SequenceStep(self.runs[0].id, scratch, [run for c, run in firsts if c.carried])


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The runs that one set of options asks for.

    Attributes:
        folds: for each fold, the steps in the order in which they are learned. Without
            cross-validation there is one fold, and without a sequence it has one step.
        table: labels, joined by +, that group experiments in the report.
        row: where it stands in its sweep, or 0.
        used: the given options that it depends on.
        overridden: those that its row of the sweep gives another value.
    """

    folds: tuple[tuple[Step, ...], ...]
    table: str = ""
    row: int = 0
    used: frozenset[str] = frozenset()
    overridden: frozenset[str] = frozenset()

    @property
    def labels(self) -> list[str]:
        return [label for item in self.table.split("+") if (label := item.strip())]

    @property
    def runs(self) -> list[Run]:
        steps = (step for steps in self.folds for step in steps)
        return [run for step in steps for some in (step.runs, *step.controls) for run in some]

    @property
    def sequences(self) -> list[list[SequenceStep]]:
        return [[step.ids for step in steps] for steps in self.folds if len(steps) > 1]

    @property
    def comparisons(self) -> dict[str, list[str]]:
        """The conditions of each block's controls, by the block's condition."""
        return {
            step.runs[0].condition: [repetitions[0].condition for repetitions in step.controls]
            for steps in self.folds
            for step in steps
            if step.controls
        }


def plan(options: Options, catalog: Catalog, tested: bool = True) -> Experiment:
    """Returns the experiment that typed options describe, or says what is wrong with them.

    Without `tested`, it has only the network that was asked for, and no controls.
    """
    options = Watched(options if tested else {**options, "controls": ("none",)})
    is_sequence = bool(options.get("sequence"))
    if bool(options.get("task")) == is_sequence:
        raise UserError("Give either a task to learn (--task) or a list of them (--sequence).")
    if "best_bases" in options and (is_sequence or not options.get("bases")):
        raise UserError("best_bases chooses among the --bases of one --task.")
    first_base = next(iter(options.get("bases", ())), None)
    if "replace" in options and (is_sequence or first_base in (None, opening.AUTO)):
        raise UserError("replace needs one task, and the model with the old one first in --bases.")
    if "valid" in options and is_sequence:
        raise UserError("valid is for one task. Give each task of a sequence a split of its own.")
    if not has_block(options) and set(controls.asked_for(options)) - {SCRATCH}:
        raise UserError("Controls are what a block is compared with, so they need --bases.")
    folds = range(options.get("folds", 1))
    steps = tuple(_Planner(options, catalog, fold, tested).steps() for fold in folds)
    experiment = Experiment(steps, used=frozenset(options.used))
    for run in with_prerequisites(experiment.runs):
        networks.require_validation(run)
    return experiment


def has_block(options: Options) -> bool:
    return bool(options.get("bases") or options.get("sequence"))


class _Planner:
    """Plans one fold of an experiment."""

    def __init__(self, options: Options, catalog: Catalog, fold: int, tested: bool) -> None:
        self._options, self._catalog, self._fold, self._tested = options, catalog, fold, tested
        self._seed = options.get("seed", 0)
        name = options.get("base_arch", defaults.PAPER_BASE)
        self._base_arch = Architecture.parse(name, **pick(options, NETWORK, "base_"))
        if self._base_arch.is_block:
            raise UserError(f"base_arch must be a network without bases, not the block {name}.")
        self._supplied = [
            Supplied.of(each) for each in options.get("sequence") or [options["task"]]
        ]
        # A base that is named by itself must suit a task. One inside a model file need not.
        self._named_singly: list[PlannedBase] = []
        self._bases, self._kinds_taken = self._opened(options.get("bases", ()))
        named = controls.asked_for(options, self._bases) if "controls" in options else []
        self._has_trained_controls = any(control is not PROBE for control in named)
        self._searches = any(control not in (SCRATCH, PROBE) for control in named)

    def steps(self) -> tuple[Step, ...]:
        options, supplied = self._options, self._supplied
        generated = [each.generated for each in supplied]
        if "folds" in options and any(generated):
            raise UserError("folds is for your own data. The six tasks have test sets of any size.")
        if "replace" in options and generated[0] not in (None, options["replace"]):
            raise UserError("replace is for your own data. The six tasks keep their names.")
        usual = defaults.PAPER_REPETITIONS if all(generated) and self._tested else 1
        count = options.get("repetitions", usual)

        steps, bases, rivals = [], self._bases, dict[str, list[Run]]()
        for given in supplied:
            arch = self._arch_without_bases(bool(bases)) or networks.architecture(
                options, bases, is_users=not given.generated
            )
            task = self._task(given, arch, bases)
            arch = arch if "arch" in options else defaults.arch_on(task, arch)
            run = networks.new_run(task, arch, pick(options, RECIPE), self._seed, bases)
            comparison = self._comparison(networks.limited(run, options))
            if bases:
                asked = controls.asked_for(options, self._bases, can_train=all(task.sizes))
                rivals = {each.name: self._control_runs(each, comparison, rivals) for each in asked}
            run = self._with_search(comparison.block)
            others = (self._repetitions(each, count) for some in rivals.values() for each in some)
            steps.append(Step(self._repetitions(run, count), tuple(others)))
            bases = [run]
        for base in self._named_singly:
            if not any(base.outline.suits(step.runs[0].task.card) for step in steps):
                networks.require_readable(task.card, base.outline)
        return tuple(steps)

    def _task(self, given: Supplied, arch: Architecture, bases: Sequence[PlannedBase]) -> Task:
        """Reads a task as its head, its bases and its controls need it."""
        outlines = [base.outline for base in all_bases(bases) if base.outline.reads_array]
        trains = heads.of(arch).needs_validation or self._has_trained_controls
        needs = Needs(
            array=arch.reads_input or bool(outlines) or self._has_trained_controls,
            test=self._tested
            and (trains or "test_size" in self._options or "folds" in self._options),
            columns=max((each.card.columns for each in outlines if each.card), default=()),
            kinds=self._kinds_taken,
        )
        task = self._catalog.task(given, self._options, needs, fold=self._fold)
        if not task.card.shape and self._has_trained_controls:
            raise UserError(f"Of the controls, only the probe can learn {task.card.kind}.")
        return self._catalog.with_unseen_tests(task, bases) if self._tested else task

    def _opened(self, named: Sequence[object]) -> tuple[list[PlannedBase], frozenset[str]]:
        """Returns the bases, and the kinds of input that pretrained ones take.

        A base on the hub is downloaded only once a task is known to be of its kind.
        """
        names = [given for given in named if isinstance(given, str)]
        on_hub = {name: kind for name in names if (kind := opening.kind_on_the_hub(name))}
        waiting = {*on_hub, opening.AUTO}
        at_hand = [g for g in named if not (isinstance(g, str) and g in waiting)]
        bases = [base for given in at_hand for base in self._named(given)]
        taken = {*on_hub.values(), *(base.outline.kind for base in all_bases(bases))} - {""}
        taken_here = frozenset(kinds.KINDS if opening.AUTO in names else taken)
        if waiting.isdisjoint(names):
            return bases, taken_here

        found = [self._catalog.kind_of(task, self._options, taken_here) for task in self._supplied]
        chosen = opening.for_kinds(found, on_hub, opening.AUTO in names)
        return bases + [base for name in chosen for base in self._named(name)], taken_here

    def _named(self, given: object) -> Sequence[PlannedBase]:
        replaced = self._options.get("replace") if given is self._options["bases"][0] else None
        if (saved := self._catalog.saved_bases(given, replaced)) is not None:
            if isinstance(given, str) and opening.is_pretrained(given):
                self._named_singly += saved
            return saved
        if replaced is not None:
            raise UserError(f"replace needs a model as the first of the bases, not {given}.")
        task = self._catalog.task(Supplied(given), self._options, prefix="base_", fold=self._fold)
        recipe = pick(self._options, RECIPE, "base_")
        run = networks.new_run(task, self._base_arch, recipe, self._seed)
        self._named_singly.append(run)
        return [run]

    def _comparison(self, run: Run) -> controls.Comparison:
        """Returns the runs that controls are made from, and applies `best_bases` to the block."""
        trained = run
        if self._has_trained_controls and run.bases and not run.head.takes_epochs:
            usual = Architecture.parse(defaults.arch_for(True, True, by_epochs=True))
            trained = networks.new_run(run.task, usual, {}, self._seed, run.bases)
        keep = self._options.get("best_bases", len(run.bases))
        if keep > len(run.bases):
            raise UserError(f"best_bases is {keep}, but there are only {len(run.bases)} bases.")
        judge = self._with_search(trained)
        if keep < len(run.bases) or trained is not run:
            judge = dataclasses.replace(judge, is_trial=True)
        if keep < len(run.bases):
            run = trained = dataclasses.replace(run, judge=judge, keep=keep)
        return controls.Comparison(run, trained, judge, self._scratch_arch(), self._options)

    def _arch_without_bases(self, has_bases: bool) -> Architecture | None:
        """Returns the architecture of a network without bases, where --arch does not give it."""
        asked = self._options.get("arch")
        if has_bases:
            return None
        if self._options.get("sequence") and (not asked or Architecture.parse(asked).is_block):
            return self._scratch_arch()
        return None if asked else self._base_arch.changed(**pick(self._options, NETWORK))

    def _scratch_arch(self) -> Architecture:
        """Returns the architecture for scratch, which is that of the base that computes most.

        Against a weaker network, a block could win by its base's size and not by transfer.
        """
        arch, lead = self._base_arch, 0
        for base in (each.outline for each in self._bases):
            is_all_trained = base.footprint.parameters == base.footprint.stored
            if base.plain_arch and is_all_trained and "base_arch" not in self._options:
                usual = footprint_of(self._base_arch, base.shape, 2).hidden_products
                if (excess := base.footprint.hidden_products - usual) > lead:
                    arch, lead = base.plain_arch, excess
        # Scratch also gets the block's network settings, such as bagging, to be fair to it.
        return arch.changed(**pick(self._options, (name for name in NETWORK if name in arch)))

    def _control_runs(
        self, control: Control, given: controls.Comparison, earlier: Mapping[str, list[Run]]
    ) -> list[Run]:
        runs = control.runs(given._replace(earlier=earlier.get(control.name, ())))
        # Scratch is not marked as a control, so it can reuse the same network trained by itself.
        mark = "" if control is SCRATCH else control.name
        return [self._with_search(dataclasses.replace(run, control=mark)) for run in runs]

    def _with_search(self, run: Run) -> Run:
        rates = self._options.get("search_rates")
        if rates is None and self._searches:
            rates = [float(f"{factor * run.recipe.learning_rate:.6g}") for factor in RATE_FACTORS]
        if not (rates and controls.method(run.method).trains and run.head.takes_epochs):
            return run
        return searched(run, [{"learning_rate": rate} for rate in sorted(set(rates))])

    def _repetitions(self, run: Run, count: int) -> tuple[Run, ...]:
        paired = bool(run.trained_bases) and self._options.get("paired_bases", False)
        varies = paired or (controls.method(run.method).trains and run.head.needs_repetitions)
        return tuple(repeated(run, i, paired) for i in range(count if varies else 1))
