"""A run is a value: all that determines one trained network, named by a hash of its description."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Dataset, Sizes
from abstraction_jax.digests import digest
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base
from abstraction_jax.models.column import Column
from abstraction_jax.models.footprint import Footprint
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.planning import heads
from abstraction_jax.planning.tasks import Task, UserTask
from abstraction_jax.training.recipe import Recipe

# Raise this when the same description would give another network: it renames every run.
MATHS_VERSION = 1


class Outline(NamedTuple):
    """What planning needs to know of a base, which may not be trained yet.

    Attributes:
        arch, card: None for a pretrained network.
        shape: of the array that it takes. It is empty if it takes examples as they were given.
        kind: the kind of input, for a pretrained network that takes examples as they were given.
    """

    name: str
    arch: Architecture | None
    shape: tuple[int, ...]
    footprint: Footprint
    card: TaskCard | None = None
    kind: str = ""

    @property
    def has_layers(self) -> bool:
        return any(self.footprint.units)

    @property
    def reads_array(self) -> bool:
        """Whether a task must make its array for this base's layers."""
        return self.has_layers and (self.arch.reads_input if self.arch else bool(self.shape))

    def suits(self, card: TaskCard) -> bool:
        """Tells whether it takes a task's kind of input. A network of vectors takes any array."""
        kind = self.card.kind if self.card else self.kind
        return kind == card.kind if kind else bool(card.shape)

    @property
    def plain_arch(self) -> Architecture | None:
        """Its architecture, if it is one of our networks that read only the input."""
        return None if self.arch is None or self.arch.is_block else self.arch


@dataclasses.dataclass(frozen=True)
class SavedBase:
    """A pretrained network, or a column of a model file. It comes with its ancestors."""

    id: str
    outline: Outline

    @classmethod
    def of(cls, base: Base) -> "SavedBase":
        if isinstance(base, PretrainedNetwork):
            shape, units = (base.features,) if base.features else (), tuple(base.layers.values())
            size = Footprint(0, 0, units, 0, 0, 0)
            return cls(base.id, Outline(base.name, None, shape, size, kind=base.kind))
        assert isinstance(base, Column)
        # A block embeds its bases with their cards, so renaming a base's classes makes a new run.
        name = digest([base.id, base.task.describe(), *(["retired"] if base.retired else [])])
        takes = base.preprocessing.shape
        return cls(name, Outline(base.name, base.arch, takes, base.footprint, base.task))


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One network to train. A `Lesson` makes the choices that `trials` and `judge` decide.

    Attributes:
        bases: every column that it may draw on, ancestors included, as `all_bases` returns them.
        paired: whether the bases are the same repetition as this run, not the first.
        control: the name of a control other than scratch.
        start: the base whose weights it starts from.
        ewc_strength: of the pull towards those weights.
        trials: copies of this run with other settings. The best on validation data is taken.
        judge: a block on all the bases, which shows on validation data which of them matter.
        keep: how many of the judged bases a block keeps. Other runs keep one, as their start.
        is_trial: whether it serves only as a trial or a judge for another run.
        sample: if not 0, it learns from only this many examples.
    """

    task: Task
    arch: Architecture
    recipe: Recipe
    seed: int = 0
    repetition: int = 0
    bases: tuple["PlannedBase", ...] = ()
    paired: bool = False
    control: str = ""
    start: "PlannedBase | None" = None
    ewc_strength: float = 0.0
    trials: tuple["Run", ...] = ()
    judge: "Run | None" = None
    keep: int = 0
    is_trial: bool = False
    sample: int = 0

    def describe(
        self, name: Callable[["PlannedBase"], str] = operator.attrgetter("id")
    ) -> dict[str, Any]:
        """Returns the canonical description. Settings that are off are left out of it."""
        description = {
            "maths": MATHS_VERSION,
            "task": _without_off(self.task.describe() | {"originals": self._originals}),
            "arch": str(self.arch),
            "network": dict(self.arch.settings),
            "recipe": _without_off(dataclasses.asdict(self.recipe)),
            "bases": sorted(map(name, self.bases)),
            "start": self.start and name(self.start),
            "trials": list(map(name, self.trials)),
            "judge": self.judge and name(self.judge),
            **{field: getattr(self, field) for field in PLAIN_FIELDS},
        }
        return _without_off(description)

    @property
    def _originals(self) -> str:
        """The digest of the examples as given, if pretrained bases or groups make use of them."""
        matter = self.pretrained or not self.head.needs_validation
        return self.task.originals if matter and isinstance(self.task, UserTask) else ""

    def changed(self, **settings: Any) -> "Run":
        """Returns this run with other settings, of its recipe, its network or its own."""
        of_recipe = {name: settings.pop(name) for name in Recipe.declared() if name in settings}
        of_network = {name: settings.pop(name) for name in list(settings) if name in self.arch}
        recipe, arch = (
            dataclasses.replace(self.recipe, **of_recipe),
            self.arch.changed(**of_network),
        )
        return dataclasses.replace(self, **{"recipe": recipe, "arch": arch, **settings})

    @property
    def head(self) -> heads.Head:
        return heads.of(self.arch)

    @property
    def sizes(self) -> Sizes:
        """The size of each split. A head that needs no validation learns from that split too."""
        train, valid, test = self.task.sizes
        if not self.head.needs_validation:
            train, valid = train + valid, 0
        return Sizes(self.sample or train, valid, test)

    def examples(self, data: Dataset) -> Dataset:
        """Returns its task's data, divided as `sizes` says."""
        if (sizes := self.sizes) == self.task.sizes:
            return data
        train = data.train.joined(data.valid) if sizes.train > len(data.train) else data.train
        return data._replace(
            train=train.take(slice(sizes.train)), valid=data.valid.take(slice(sizes.valid))
        )

    @functools.cached_property
    def id(self) -> str:
        return digest(self.describe())

    @functools.cached_property
    def group(self) -> str:
        """A hash of the repetitions that can train together, which have the same bases."""
        return digest({**self.describe(), "repetition": "any"})

    @functools.cached_property
    def condition(self) -> str:
        """A hash that all repetitions of an experiment have in common, even on paired bases."""
        described = self.describe(lambda base: base.condition if isinstance(base, Run) else base.id)
        return digest({"bases": [], **described, "repetition": "any"})

    @property
    def method(self) -> str:
        return self.control or ("block" if self.bases else "scratch")

    @property
    def trained_bases(self) -> list["Run"]:
        """The bases that are runs. Unlike saved columns, they come with their data."""
        return [base for base in self.bases if isinstance(base, Run)]

    @property
    def suited(self) -> list["PlannedBase"]:
        """The bases that take its kind of input. The others only share its model."""
        return [base for base in self.bases if base.outline.suits(self.task.card)]

    @property
    def pretrained(self) -> list["PlannedBase"]:
        return [b for b in self.suited if isinstance(b, SavedBase) and b.outline.arch is None]

    @property
    def search_rates(self) -> list[float]:
        return [trial.recipe.learning_rate for trial in self.trials]

    @property
    def prerequisites(self) -> list["Run"]:
        return [*self.trained_bases, *self.trials, *filter(None, [self.judge])]

    @functools.cached_property
    def level(self) -> int:
        """The length of the longest chain of prerequisites."""
        return max((run.level + 1 for run in self.prerequisites), default=0)

    @property
    def reads(self) -> list[Outline]:
        """The bases whose layers it reads. While they are still to be chosen, the largest."""
        outlines = [base.outline for base in self.suited if base.outline.has_layers]
        outlines = outlines if self.arch.is_block else []

        def offered(base: Outline) -> tuple[int, int]:
            units = base.footprint.units[-len(self.arch.hidden) - 1 :]
            return len(units), sum(units)

        outlines.sort(key=offered, reverse=True)
        return outlines[: self.keep or None]

    @functools.cached_property
    def outline(self) -> Outline:
        card, bases = self.task.card, tuple(base.footprint.units for base in self.reads)
        # A network that starts from a base sees the task as that base does.
        shape = card.shape if self.arch.is_block or not self.bases else self._largest_input
        size = self.head.footprint(self.arch, shape, len(card.classes), bases)
        return Outline(card.name, self.arch, shape, size, card)

    @property
    def _largest_input(self) -> tuple[int, ...]:
        return max(base.outline.shape for base in ([self.start] if self.start else self.bases))

    def __str__(self) -> str:
        names = "+".join(sorted(base.outline.name for base in self.suited))
        name = run_name(str(self.arch), self.task.name, names, self.control)
        if not self.is_trial or self.trials:
            return name
        return f"{name}, trial at rate {self.recipe.learning_rate:g}"


PlannedBase = Run | SavedBase
PLAIN_FIELDS = (
    "seed",
    "repetition",
    "paired",
    "control",
    "ewc_strength",
    "keep",
    "is_trial",
    "sample",
)


def run_name(arch: str, task: str, bases: str, control: str = "") -> str:
    return f"{control} {arch} on {task}".lstrip() + (f" over {bases}" if bases else "")


def all_bases(named: Iterable[PlannedBase]) -> tuple[PlannedBase, ...]:
    """Returns the named bases and their ancestors, each once, whatever their order."""
    found: dict[str, PlannedBase] = {}
    for base in named:
        ancestors = base.bases if isinstance(base, Run) else ()
        found |= {column.id: column for column in (*ancestors, base)}
    return tuple(found[name] for name in sorted(found))


def with_prerequisites(runs: Iterable[Run]) -> list[Run]:
    """Returns runs and all that they need, each once, with a run after its prerequisites."""
    found: dict[str, Run] = {}
    waiting = list(runs)
    for run in waiting:
        if run.id not in found:
            found[run.id] = run
            waiting += run.prerequisites
    return sorted(found.values(), key=lambda run: run.level)


def searched(run: Run, variants: Iterable[Mapping[str, Any]]) -> Run:
    """Returns a first repetition that takes the best of several settings."""
    trials = (run.changed(**settings, is_trial=True) for settings in variants)
    return dataclasses.replace(run, trials=tuple(trials))


def repeated(run: Run, repetition: int, paired: bool) -> Run:
    """Returns a repetition of a run. With `paired`, its prerequisites are that repetition too."""
    if not (paired and run.trained_bases):
        return dataclasses.replace(run, repetition=repetition)
    # Ancestors come first, so that each is renumbered once however long the chain is.
    new: dict[str, Run] = {}
    for old in with_prerequisites([run]):
        new[old.id] = dataclasses.replace(old, repetition=repetition)
        if old.trained_bases:
            new[old.id] = dataclasses.replace(
                new[old.id],
                paired=True,
                bases=all_bases(new.get(base.id, base) for base in old.bases),
                start=old.start and new.get(old.start.id, old.start),
                trials=tuple(new[trial.id] for trial in old.trials),
                judge=old.judge and new[old.judge.id],
            )
    return new[run.id]


def _without_off(settings: dict[str, Any]) -> dict[str, Any]:
    """Lets a new setting, off by default, be added without renaming the runs that exist."""
    return {name: value for name, value in settings.items() if value}
