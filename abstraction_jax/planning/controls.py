"""The methods that a block is compared with. Each is defined by one `Control` record."""

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from abstraction_jax.data.dataset import Split
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models.architecture import LINEAR, MAX_WIDTH, Architecture
from abstraction_jax.models.footprint import footprint_of
from abstraction_jax.models.model import Model
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.planning import defaults, networks
from abstraction_jax.planning.options import RECIPE, Options, pick
from abstraction_jax.planning.runs import PlannedBase, Run, all_bases
from abstraction_jax.training.baselines.as_is import AsIs
from abstraction_jax.training.baselines.consolidation import Consolidation
from abstraction_jax.training.baselines.finetuning import FineTuning
from abstraction_jax.training.baselines.multitask import Multitask
from abstraction_jax.training.baselines.probe import Probe
from abstraction_jax.training.baselines.untrained import untrained
from abstraction_jax.training.fit import Solvable
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe

FINETUNE_DROPOUT = 0.5
EWC_STRENGTH = 1000.0


class Comparison(NamedTuple):
    """What a control's runs are made from.

    Attributes:
        block: the block's first repetition, before any search for a learning rate.
        trained: the block itself or, if that is a closed form, a block that trains by epochs.
        judge: `trained` on all its bases. It shows which base a control should start from.
        scratch: the architecture of a network from scratch.
        earlier: in a sequence, the control's runs on the task before.
    """

    block: Run
    trained: Run
    judge: Run
    scratch: Architecture
    options: Options
    earlier: Sequence[Run] = ()

    def new_run(self, arch: Architecture, **fields: Any) -> Run:
        recipe = defaults.recipe_for(self.block.task, arch, pick(self.options, RECIPE))
        return Run(self.block.task, arch, recipe, self.block.seed, **fields)


class Loaded(NamedTuple):
    """What a control's problem is made from.

    Attributes:
        plain: the run as a new column that reads its bases.
        start: the model whose weights it starts from.
        old_tasks: each earlier task's column as it was when learned, and its training set.
    """

    run: Run
    plain: Problem
    start: Model = Model()
    old_tasks: Sequence[tuple[TrainedColumn, Split]] = ()

    def continued(self, method: type[FineTuning], **more: Any) -> Problem:
        return method(**vars(dataclasses.replace(self.plain, bases=())), old=self.start, **more)


@dataclasses.dataclass(frozen=True)
class Control:
    """A method to compare a block with.

    Attributes:
        runs: returns the first repetition of each variant of the method.
        problem: turns one of those runs into a problem for `fit`.
        variant: the column of the results that tells its variants apart.
        trains: whether it learns weights. If not, it needs no repetitions and no rate.
        answers_old_tasks: whether its model still answers the tasks of the bases that it uses.
        carried: whether it is one network, which goes on from task to task and may forget.
        needs_old_data: whether it reads the training sets of the old tasks.
        needs_our_bases: whether it changes the bases' weights, which pretrained bases forbid.
        rehearses: whether each step takes a second batch, from all the old tasks.
        extra_copies: how many more copies of its weights it holds than plain training does.
    """

    name: str
    runs: Callable[[Comparison], list[Run]]
    problem: Callable[[Loaded], Problem | Solvable] = lambda loaded: loaded.plain
    variant: str = ""
    trains: bool = True
    answers_old_tasks: bool = True
    carried: bool = False
    needs_old_data: bool = False
    needs_our_bases: bool = False
    rehearses: bool = False
    extra_copies: int = 0


def _from_a_base(given: Comparison, variants: Sequence[dict[str, Any]] = ({},)) -> list[Run]:
    """Returns runs that start from a base: each variant once for each kind of column.

    Until its base is chosen, a run has the architecture of the largest base of its kind.
    """
    if given.earlier:
        runs = [given.new_run(run.arch, bases=all_bases([run]), start=run) for run in given.earlier]
        return [run.changed(**each) for run, each in zip(runs, itertools.cycle(variants))]
    roots, runs = _roots(given), []
    for kind in dict.fromkeys(arch.kind for arch in roots.values()):
        alike = [base for base, arch in roots.items() if arch.kind == kind]
        largest = max(alike, key=lambda base: base.outline.footprint.stored)
        choice: dict[str, Any] = {"start": largest} if len(alike) == 1 else {"judge": given.judge}
        runs.append(given.new_run(roots[largest], bases=given.block.bases, **choice))
    return [run.changed(**each) for run in runs for each in variants]


def _as_is(given: Comparison) -> list[Run]:
    roots = _roots(given)
    largest = max(roots, key=lambda base: base.outline.footprint.stored)
    return [given.new_run(roots[largest], bases=given.block.bases)]


def _roots(given: Comparison) -> dict[PlannedBase, Architecture]:
    """Returns those of the bases that are our own networks, and read no others."""
    roots = {base: arch for base in given.block.suited if (arch := base.outline.plain_arch)}
    if not roots:
        raise UserError("That control starts from a base with hidden layers, and there is none.")
    return roots


def _probes(given: Comparison) -> list[Run]:
    """Returns a probe for each base that reads no other, on the examples of a closed form."""
    task, seed, arch = given.block.task, given.block.seed, Architecture(LINEAR, ())
    alone = (b for b in given.block.suited if b.outline.plain_arch or b in given.block.pretrained)
    runs = (Run(task, arch, Recipe(), seed, bases=(base,)) for base in alone)
    return [networks.limited(run, given.options) for run in runs]


def _output_only(given: Comparison) -> list[Run]:
    zeros = (0,) * len(given.trained.arch.widths)
    arch = dataclasses.replace(given.trained.arch, kind="BA", widths=zeros)
    return [dataclasses.replace(given.trained, arch=arch)]


def _finetuned(given: Comparison) -> list[Run]:
    rates = (0.0, given.options.get("dropout") or FINETUNE_DROPOUT)
    return _from_a_base(given, [{"dropout": rate} for rate in rates])


def _consolidated(given: Comparison) -> list[Run]:
    strengths = sorted(set(given.options.get("ewc_strength") or [EWC_STRENGTH]))
    return _from_a_base(given, [{"ewc_strength": strength} for strength in strengths])


def _same_size(given: Comparison) -> list[Run]:
    """Scales scratch to the block's number of parameters, or as near as can be.

    An RBF network's centres count too: by its output weights alone it would be enormous.
    """
    plain, card = given.scratch, given.block.task.card

    def excess(widths: tuple[int, ...]) -> int:
        arch = dataclasses.replace(plain, widths=widths)
        stored = footprint_of(arch, card.shape, len(card.classes)).stored
        return stored - given.block.outline.footprint.parameters

    def nearest(fixed: tuple[int, ...], free: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Returns the widths just below and just above the target, with `free` in proportion."""

        def scaled(first: int) -> tuple[int, ...]:
            return (*fixed, *(max(round(first * width / free[0]), 1) for width in free))

        most = 2
        while most < MAX_WIDTH and excess(scaled(most)) < 0:
            most *= 4
        above = bisect.bisect(range(most), 0, lo=1, key=lambda first: excess(scaled(first)))
        return [scaled(max(above - 1, 1)), scaled(above)]

    found = nearest((), plain.widths)
    if len(plain.widths) > 1:  # The first width sets the size only coarsely.
        found += nearest(found[0][:1], plain.widths[1:])
    widths = min(found, key=lambda widths: abs(excess(widths)))
    return [given.new_run(dataclasses.replace(plain, widths=widths))]


def _on_random_bases(loaded: Loaded) -> Problem:
    plain = loaded.plain
    return dataclasses.replace(plain, bases=untrained(plain.bases, plain.data.train, plain.seed))


BLOCK = Control("block", lambda given: [given.block])
SCRATCH = Control("scratch", lambda given: [given.new_run(given.scratch)])
PROBE = Control(
    "probe", _probes, lambda loaded: Probe(loaded.plain), variant="bases", answers_old_tasks=False
)
_RECORDS = (
    PROBE,
    SCRATCH,
    Control("same_size", _same_size),
    Control(
        "random_bases", BLOCK.runs, _on_random_bases, answers_old_tasks=False, needs_our_bases=True
    ),
    Control(
        "base_as_is",
        _as_is,
        lambda loaded: AsIs(loaded.plain.data, loaded.plain.bases, loaded.plain.stored),
        trains=False,
        needs_our_bases=True,
        answers_old_tasks=False,
    ),
    Control("output_only", _output_only),
    Control(
        "finetune",
        _finetuned,
        lambda loaded: loaded.continued(FineTuning),
        variant="dropout",
        needs_our_bases=True,
        carried=True,
    ),
    Control(
        "multitask",
        _from_a_base,
        lambda loaded: loaded.continued(Multitask, old_tasks=loaded.old_tasks),
        carried=True,
        needs_old_data=True,
        needs_our_bases=True,
        rehearses=True,
    ),
    Control(
        "ewc",
        _consolidated,
        lambda loaded: loaded.continued(
            Consolidation, old_tasks=loaded.old_tasks, strength=loaded.run.ewc_strength
        ),
        variant="ewc_strength",
        carried=True,
        needs_old_data=True,
        needs_our_bases=True,
        extra_copies=32,
    ),
)
CONTROLS = {control.name: control for control in _RECORDS}


def method(name: str) -> Control:
    """Returns the record of a run's `method`."""
    return CONTROLS.get(name, BLOCK)


def asked_for(
    options: Options, bases: Sequence[PlannedBase] = (), can_train: bool = True
) -> list[Control]:
    """Returns the controls to run. `all` stands for the default and those that are possible.

    Args:
        can_train: whether the task has examples to stop a network on, and others to test it on.
    """
    has_pretrained = any(base.outline.arch is None for base in bases)
    usual = PROBE if has_pretrained or not can_train else SCRATCH

    def obstacle(control: Control) -> str:
        if control.needs_our_bases and has_pretrained:
            return "works on this package's own networks, and not on pretrained bases."
        if control.needs_old_data and not all(isinstance(base, Run) for base in bases):
            return (
                "needs the old tasks' examples, which a model file lacks. "
                "Name the bases by their data."
            )
        return ""

    known = (*CONTROLS, "all", "none")
    names = {name.lower() for name in options.get("controls", [usual.name])}
    for name in sorted(names):
        if name not in known:
            raise UserError(
                f"Unknown control {name!r}.{suggestion(name, known)} "
                f"Choose from {', '.join(known)}."
            )
        if name in CONTROLS and obstacle(CONTROLS[name]):
            raise UserError(f"The control {name} {obstacle(CONTROLS[name])}")
    if "all" in names:
        names |= {each.name for each in CONTROLS.values() if each is not PROBE} | {usual.name}
    return [each for each in CONTROLS.values() if each.name in names and not obstacle(each)]
