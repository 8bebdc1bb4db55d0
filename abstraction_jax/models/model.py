"""A trained model: a flat list of columns in dependency order, each answering one task."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jax import Array

from abstraction_jax.data.dataset import Split, TaskCard
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import footprint, stack
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.network import Network, Params
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.stack import FrozenColumn, Stack

EXAMPLES_AT_ONCE = 500  # In every pass without gradients.


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """One trained network. `bases` are the ids of the columns that it reads, in reading order."""

    task: TaskCard
    arch: Architecture
    view: Preprocessing
    params: Params
    bases: tuple[str, ...] = ()

    @functools.cached_property
    def id(self) -> str:
        """A digest of all that decides this column's outputs."""
        wiring = [str(self.arch), self.view.shape, self.bases, *self.arch.settings]
        return digest(wiring, *jax.tree.leaves((self.view, self.params)))

    @property
    def network(self) -> Network:
        return self.arch.network(len(self.task.classes))


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Columns in dependency order. The last is the newest."""

    columns: tuple[Column, ...] = ()

    @classmethod
    def merge(cls, models: Iterable["Model"]) -> "Model":
        """Returns each column of `models` once, in an order that does not depend on theirs."""
        columns = {column.id: column for model in models for column in model.columns}
        # A column reads all its ancestors, so it has more bases than any of them.
        return cls(tuple(sorted(columns.values(), key=lambda c: (len(c.bases), c.id))))

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(column.id for column in self.columns)

    @property
    def tasks(self) -> list[str]:
        """A name for each column's task."""
        return numbered([column.task.name for column in self.columns])

    def position(self, task: str | None) -> int:
        """Returns the position of the column that answers a task. None stands for the newest."""
        if task is None:
            return len(self.columns) - 1
        if (name := unicodedata.normalize("NFC", task)) not in self.tasks:
            raise UserError(
                f"The model has no task {task!r}.{suggestion(task, self.tasks)} "
                f"Its tasks are {', '.join(self.tasks)}."
            )
        return self.tasks.index(name)

    @property
    def stack(self) -> Stack:
        ids = self.ids
        return tuple(
            FrozenColumn(c.network, tuple(map(ids.index, c.bases)), c.view, c.params)
            for c in self.columns
        )

    @functools.cached_property
    def sizes(self) -> tuple[footprint.Footprint, ...]:
        found: dict[str, footprint.Footprint] = {}
        for c in self.columns:
            bases = tuple(found[base].units for base in c.bases)
            found[c.id] = footprint.footprint_of(c.arch, c.view.shape, len(c.task.classes), bases)
        return tuple(found[name] for name in self.ids)

    def up_to(self, position: int) -> "Model":
        """Returns one column with its ancestors alone."""
        last = self.columns[position]
        return Model((*(column for column in self.columns if column.id in last.bases), last))

    def logits(self, inputs: np.ndarray, position: int = -1) -> np.ndarray:
        """Returns one column's logits for inputs that are prepared as its task's card says."""
        # Only the column and its ancestors run, so later columns cannot even change the rounding.
        needed = jax.device_put(self.up_to(position).stack)
        logits = [_last_logits(needed, chunk) for chunk in chunks(inputs)]
        return np.concatenate(logits)[: len(inputs)]

    def correct(self, split: Split, position: int = -1) -> np.ndarray:
        """Returns which examples of a split one column gets right."""
        return self.logits(split.inputs, position).argmax(axis=1) == split.labels


def numbered(names: list[str]) -> list[str]:
    """Tells equal names apart: a#1, a#2."""
    return [
        f"{name}#{names[: i + 1].count(name)}" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]


def chunks(inputs: np.ndarray) -> Iterator[np.ndarray]:
    """Cuts inputs into chunks, and fills up the last with repeats of the last input."""
    # One shape for all chunks: one compilation, and the same rounding for every input.
    for start in range(0, len(inputs), EXAMPLES_AT_ONCE):
        yield inputs[np.minimum(start + np.arange(EXAMPLES_AT_ONCE), len(inputs) - 1)]


@jax.jit
def _last_logits(columns: Stack, inputs: Array) -> Array:
    return stack.forward(columns, inputs)[-1].logits
