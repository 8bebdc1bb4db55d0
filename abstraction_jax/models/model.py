"""A trained model: a flat list of columns in dependency order, each answering one task."""

import dataclasses
import functools
import itertools
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.dataset import Split
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import base
from abstraction_jax.models.base import Base
from abstraction_jax.models.column import Column


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` and `load` return. It answers each of its `tasks`, which are oldest first."""

    columns: tuple[Column, ...] = ()

    def __repr__(self) -> str:
        tasks = (f"{name} ({len(card.classes)} classes)" for name, card in self.cards.items())
        count = sum(column.footprint.parameters for column in self.columns)
        return f"<Model of {', '.join(tasks)}; {count:,} parameters>"

    @classmethod
    def of(cls, column: Column) -> "Model":
        """Returns one column with its ancestors."""
        return cls((*in_order(column.bases), column))

    def beside(self, bases: Iterable[Base]) -> "Model":
        """Adds the columns among `bases` that the newest column was learned beside."""
        *own, newest = self.columns
        earlier = in_order([*own, *bases])
        generation = max((column.generation + 1 for column in earlier), default=0)
        return Model((*earlier, dataclasses.replace(newest, generation=generation)))

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(column.id for column in self.columns)

    @functools.cached_property
    def names(self) -> list[str | None]:
        """The task that each column answers, or None if it is retired."""
        names = iter(numbered([column.name for column in self.columns if not column.retired]))
        return [None if column.retired else next(names) for column in self.columns]

    @property
    def by_name(self) -> dict[str, Column]:
        return {name: c for name, c in zip(self.names, self.columns, strict=True) if name}

    @property
    def cards(self) -> dict[str, TaskCard]:
        return {name: column.task for name, column in self.by_name.items()}

    @property
    def tasks(self) -> list[str]:
        return list(self.cards)

    def position(self, task: str | None) -> int:
        """Returns the position of the column that answers a task. None stands for the newest."""
        if task is None:
            return len(self.columns) - 1
        name = unicodedata.normalize("NFC", str(task))
        if name in self.names:
            return self.names.index(name)
        raise UserError(
            f"The model has no task {task!r}.{suggestion(name, self.tasks)} "
            f"Its tasks are {', '.join(self.tasks)}."
        )

    def logits(self, inputs: np.ndarray, position: int = -1) -> np.ndarray:
        """Returns one column's logits for inputs that are prepared as its task's card says."""
        return self.columns[position].logits(Split(inputs, np.zeros(len(inputs), np.int32)))


def columns_of(models: Iterable[Model]) -> tuple[Base, ...]:
    """Returns the columns of several models and all that they read, as the bases of a block."""
    return base.with_ancestors(column for model in models for column in model.columns)


def in_order(bases: Iterable[Base]) -> list[Column]:
    """Returns the columns among `bases` and their ancestors, oldest first."""
    columns = (each for each in base.with_ancestors(bases) if isinstance(each, Column))
    return sorted(columns, key=lambda column: column.generation)


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise UserError(f"The model must come from train or load, not be a {type(model).__name__}.")


def numbered(names: Sequence[str]) -> list[str]:
    """Tells equal names apart, and never changes an earlier one: a, a#2."""
    found: list[str] = []
    for name in names:
        others = (f"{name}#{number}" for number in itertools.count(2))
        free = (other for other in others if other not in names and other not in found)
        found.append(next(free) if name in found else name)
    return found
