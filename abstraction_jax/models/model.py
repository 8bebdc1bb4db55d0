"""A trained model: a flat list of columns in dependency order, each answering one task."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

import jax
import numpy as np
import scipy.special
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.data.dataset import Split, TaskCard
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import base, network
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import EXAMPLES_AT_ONCE, Base, Lateral, Layers, Stored
from abstraction_jax.models.footprint import Footprint, footprint_of
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.network import Inputs, Network, Params, layer_name
from abstraction_jax.models.preprocessing import Preprocessing

LOGITS = layer_name(0)

_VALUES_AT_ONCE = 2**19  # In one layer. More would not fit a processor's cache.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Column:
    """One trained network, with the bases that it reads. It is a `Base` itself."""

    task: TaskCard
    arch: Architecture
    preprocessing: Preprocessing
    params: Params
    bases: tuple[Base, ...] = ()
    temperature: float = 1.0  # Divides the logits for probabilities, and so changes no answer.

    def __repr__(self) -> str:
        return f"<{self.arch} for {self.name}>"

    @functools.cached_property
    def id(self) -> str:
        read = [each.id for each in self.bases]
        wiring = [str(self.arch), self.preprocessing.shape, read, *self.arch.settings]
        return digest(wiring, *jax.tree.leaves((self.preprocessing, self.params)))

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def network(self) -> Network:
        return network_of(self.arch, len(self.task.classes))

    @functools.cached_property
    def footprint(self) -> Footprint:
        shape, classes = self.preprocessing.shape, len(self.task.classes)
        return footprint_of(self.arch, shape, classes, base.units_of(self.bases))

    @functools.cached_property
    def layers(self) -> dict[str, int]:
        return {layer_name(depth): self.footprint.units[-depth] for depth in self.arch.hidden}

    @functools.cached_property
    def depths(self) -> tuple[int, ...]:
        """Those at which it reads its bases."""
        return tuple(self.arch.lateral_widths(base.units_of(self.bases)))

    def activations(self, examples: Split, earlier: Mapping[str, Layers]) -> Layers:
        return self.run(examples.inputs, base.lateral(self.bases, self.depths, earlier))

    @jax_state.usable()
    def run(self, inputs: np.ndarray, lateral: Lateral) -> Layers:
        """Returns the hidden layers and the logits, given what it reads of its bases."""
        # One shape for all calls: one compilation, and the same rounding for every example.
        fitting = _VALUES_AT_ONCE // max(self.footprint.largest_layer, 1)
        size, parts = min(max(fitting, 16), EXAMPLES_AT_ONCE), []
        given = Inputs(inputs if self.arch.reads_input else None, lateral)
        for start in range(0, len(inputs), size):
            rows = np.minimum(start + np.arange(size), len(inputs) - 1)
            some = jax.tree.map(lambda array, rows=rows: array[rows], given)
            parts.append(_run(self.network, self.preprocessing, self.params, some))
        return {name: np.concatenate([p[name] for p in parts])[: len(inputs)] for name in parts[0]}

    def reading(self, examples: Split, stored: Stored) -> Iterator[tuple[Split, Lateral]]:
        """Yields a few examples at a time, with what it reads of its bases."""
        for chunk, found in base.in_chunks(self.bases, examples, stored):
            yield chunk, base.lateral(self.bases, self.depths, found)

    def logits(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        chunks = self.reading(examples, stored)
        return np.concatenate([self.run(chunk.inputs, read)[LOGITS] for chunk, read in chunks])

    def probabilities(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        logits = self.logits(examples, stored).astype(np.float64)
        return scipy.special.softmax(logits / self.temperature, axis=1)

    def correct(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        return self.logits(examples, stored).argmax(axis=1) == examples.labels


@jax.jit(static_argnums=0)
def _run(
    module: Network, preprocessing: Preprocessing, params: Params, inputs: Inputs
) -> dict[str, Array]:
    x = None if inputs.x is None else preprocessing(inputs.x)
    hidden, logits = network.apply(module, params, inputs._replace(x=x))
    return {layer_name(depth): units for depth, units in hidden.items()} | {LOGITS: logits}


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Columns in dependency order. The last is the newest."""

    columns: tuple[Column, ...] = ()

    @classmethod
    def of(cls, column: Column) -> "Model":
        """Returns one column with its ancestors."""
        return cls((*(each for each in column.bases if isinstance(each, Column)), column))

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(column.id for column in self.columns)

    @property
    def tasks(self) -> list[str]:
        """A name for each column's task."""
        return numbered([column.name for column in self.columns])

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

    def logits(self, inputs: np.ndarray, position: int = -1) -> np.ndarray:
        """Returns one column's logits for inputs that are prepared as its task's card says."""
        return self.columns[position].logits(Split(inputs, np.zeros(len(inputs), np.int32)))


def columns_of(models: Iterable[Model]) -> tuple[Base, ...]:
    """Returns the columns of several models, as the bases of a block."""
    return base.with_ancestors(column for model in models for column in model.columns)


def numbered(names: list[str]) -> list[str]:
    """Tells equal names apart: a#1, a#2."""
    return [
        f"{name}#{names[: i + 1].count(name)}" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]
