"""A run is a value: all that determines one trained network, named by a hash of its description."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from abstraction_jax.data.dataset import TaskCard
from abstraction_jax.digests import digest
from abstraction_jax.experiments.tasks import Task
from abstraction_jax.models import shapes
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.model import Model
from abstraction_jax.models.stack import Params
from abstraction_jax.training.recipe import Recipe

# Raise this when the same description would give another network: it renames every run.
MATHS_VERSION = 1


class ColumnOutline(NamedTuple):
    """What planning needs to know of a base, which may not be trained yet."""

    name: str
    arch: Architecture
    shape: tuple[int, ...]
    parameters: int
    hidden_weights: int

    @classmethod
    def of(cls, card: TaskCard, arch: Architecture, params: Params) -> "ColumnOutline":
        total = shapes.parameter_count(params)
        others = shapes.parameter_count(params["output"]) + sum(arch.widths)
        return cls(card.name, arch, card.shape, total, total - others)


@dataclasses.dataclass(frozen=True)
class SavedColumn:
    """A column of a model file, used as a base. It brings its ancestors, as a run does."""

    id: str
    outline: ColumnOutline


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One network to train.

    Attributes:
        bases: every column that it reads, ancestors included, as `all_bases` returns them.
        paired: whether the bases are the same repetition as this run, not the first.
    """

    task: Task
    arch: Architecture
    recipe: Recipe
    seed: int = 0
    repetition: int = 0
    bases: tuple["Run | SavedColumn", ...] = ()
    paired: bool = False

    def describe(self) -> dict[str, Any]:
        """Returns the canonical description. Settings that are off are left out of it."""
        description = {
            "maths": MATHS_VERSION,
            "task": _without_off(self.task.describe()),
            "arch": str(self.arch),
            "recipe": _without_off(dataclasses.asdict(self.recipe)),
            "seed": self.seed,
            "repetition": self.repetition,
            "bases": [base.id for base in self.bases],
            "paired": self.paired,
        }
        return _without_off(description)

    @functools.cached_property
    def id(self) -> str:
        return digest(self.describe())

    @functools.cached_property
    def group(self) -> str:
        """Shared by the repetitions that can train together, which have the same bases."""
        return digest({**self.describe(), "repetition": "any"})

    @functools.cached_property
    def condition(self) -> str:
        """Shared by all repetitions of an experiment."""
        bases = sorted(base.condition if isinstance(base, Run) else base.id for base in self.bases)
        return digest({**self.describe(), "repetition": "any", "bases": bases})

    @property
    def prerequisites(self) -> list["Run"]:
        return [base for base in self.bases if isinstance(base, Run)]

    @functools.cached_property
    def outline(self) -> ColumnOutline:
        card, bases = self.task.card, tuple(base.outline.arch for base in self.bases)
        tree = shapes.parameter_shapes(self.arch, card.shape, len(card.classes), bases)
        return ColumnOutline.of(card, self.arch, tree)

    def __str__(self) -> str:
        names = "+".join(sorted(base.outline.name for base in self.bases))
        return run_name(str(self.arch), self.task.name, names)


Base = Run | SavedColumn


def run_name(arch: str, task: str, bases: str) -> str:
    return f"{arch} on {task}" + (f" over {bases}" if bases else "")


def saved_columns(model: Model) -> list[SavedColumn]:
    # A block embeds its bases with their cards, so renaming a base's classes makes a new run.
    return [
        SavedColumn(
            digest([c.id, dataclasses.asdict(c.task)]), ColumnOutline.of(c.task, c.arch, c.params)
        )
        for c in model.columns
    ]


def all_bases(named: Iterable[Base]) -> tuple[Base, ...]:
    """Returns the named bases and their ancestors, each once, whatever their order."""
    found: dict[str, Base] = {}
    for base in named:
        ancestors = base.bases if isinstance(base, Run) else ()
        found |= {column.id: column for column in (*ancestors, base)}
    return tuple(found[name] for name in sorted(found))


def _without_off(settings: dict[str, Any]) -> dict[str, Any]:
    """Lets a new setting, off by default, be added without renaming the runs that exist."""
    return {name: value for name, value in settings.items() if value}
