"""A trained model: a flat list of columns in dependency order, each answering one task."""

import dataclasses
import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.compiling import jit_quickly
from abstraction_jax.data.dataset import Split, TaskCard
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import base, network
from abstraction_jax.models.architecture import Architecture, Units
from abstraction_jax.models.base import EXAMPLES_AT_ONCE, Base, Lateral, Layers, Stored
from abstraction_jax.models.footprint import Footprint, footprint_of
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.network import Inputs, Network, Params, layer_name, reading_name
from abstraction_jax.models.preprocessing import Preprocessing

LOGITS = layer_name(0)

_VALUES_AT_ONCE = 2**19  # In one layer. More would not fit a processor's cache.
_FEW = 32


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Column:
    """One trained network, with the bases that it reads. It is a `Base` itself."""

    task: TaskCard
    arch: Architecture
    preprocessing: Preprocessing
    params: Params
    bases: tuple[Base, ...] = ()
    temperature: float = 1.0  # Divides the logits for probabilities, and so changes no answer.
    errors: Mapping[str, float] = dataclasses.field(default_factory=dict)  # In percent, by split.
    retired: bool = False  # It answers no task, and is only there because other columns read it.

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
        return footprint_of(self.arch, shape, classes, self.offered)

    @functools.cached_property
    def offered(self) -> tuple[Units, ...]:
        """The widths of each base's layers, with 0 for those that a closed form has dropped."""
        units, places = base.units_of(self.bases), itertools.count()
        if not self.arch.is_closed_form:
            return units
        return tuple(
            tuple(width if reading_name(next(places)) in self.params else 0 for width in widths)
            for widths in units
        )

    @functools.cached_property
    def layers(self) -> dict[str, int]:
        return {layer_name(depth): self.footprint.units[-depth] for depth in self.arch.hidden}

    @functools.cached_property
    def depths(self) -> tuple[int, ...]:
        """Those at which it reads its bases."""
        return tuple(self.arch.lateral_widths(self.offered))

    def activations(self, examples: Split, earlier: Mapping[str, Layers]) -> Layers:
        return self.run(examples.inputs, self.lateral(earlier))

    def lateral(self, found: Mapping[str, Layers]) -> Lateral:
        """Picks what it reads from its bases' activations, which are given by id."""
        if not self.arch.is_closed_form:
            return base.lateral(self.bases, self.depths, found)
        layers = base.every_layer(self.bases, found)
        return {place: layers[place] for place in self.depths}

    def apply(self, inputs: Array | None, lateral: Lateral) -> dict[str, Array]:
        """Returns the hidden layers and the logits, given what it reads of its bases."""
        preprocessing, params = jax.tree.map(jax.numpy.asarray, (self.preprocessing, self.params))
        return _apply(self.network, preprocessing, params, Inputs(inputs, lateral))

    @jax_state.usable()
    def run(self, inputs: np.ndarray, lateral: Lateral) -> Layers:
        """As `apply`, but compiled, and for any number of examples."""
        # Three shapes serve all calls, so that little is compiled.
        fitting = _VALUES_AT_ONCE // max(self.footprint.largest_layer, 1)
        size = min(max(fitting, 16), EXAMPLES_AT_ONCE if len(inputs) > _FEW else _FEW)
        size = 1 if len(inputs) == 1 else size
        x, parts = inputs if self.arch.reads_input else None, []
        for start in range(0, len(inputs), size):
            rows: slice | np.ndarray = slice(start, start + size)
            if start + size > len(inputs):
                rows = np.minimum(start + np.arange(size), len(inputs) - 1)
            some = None if x is None else x[rows], {d: units[rows] for d, units in lateral.items()}
            parts.append(self._compiled(*some))
        if len(parts) == 1:
            return {name: np.asarray(units)[: len(inputs)] for name, units in parts[0].items()}
        return {name: np.concatenate([p[name] for p in parts])[: len(inputs)] for name in parts[0]}

    @functools.cached_property
    def _compiled(self) -> Callable[[np.ndarray | None, Lateral], dict[str, Array]]:
        """Holds the weights on the device, where each call would otherwise copy them."""
        arrays, structure = jax.tree.flatten(jax.device_put((self.preprocessing, self.params)))
        return functools.partial(_program(self.network, structure), arrays)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def reading(self, examples: Split, stored: Stored) -> Iterator[tuple[Split, Lateral]]:
        """Yields a few examples at a time, with what it reads of its bases."""
        for chunk, found in base.in_chunks(self.bases, examples, stored):
            yield chunk, self.lateral(found)

    def logits(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        chunks = self.reading(examples, stored)
        return np.concatenate([self.run(chunk.inputs, read)[LOGITS] for chunk, read in chunks])

    def probabilities(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        logits = self.logits(examples, stored).astype(np.float64) / self.temperature
        with np.errstate(invalid="ignore"):  # A network that diverged has infinite logits.
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def correct(self, examples: Split, stored: Stored = base.nothing_stored) -> np.ndarray:
        return self.logits(examples, stored).argmax(axis=1) == examples.labels


@functools.cache  # Columns of one shape share their compiled code.
def _program(module: Network, structure: Any) -> Callable[..., dict[str, Array]]:
    def run(arrays: list[Array], x: Array | None, lateral: Lateral) -> dict[str, Array]:
        preprocessing, params = structure.unflatten(arrays)
        return _apply(module, preprocessing, params, Inputs(x, lateral))

    return jit_quickly(run)


def _apply(
    module: Network, preprocessing: Preprocessing, params: Params, inputs: Inputs
) -> dict[str, Array]:
    x = None if inputs.x is None else preprocessing(inputs.x)
    hidden, logits = network.apply(module, params, inputs._replace(x=x))
    return {layer_name(depth): units for depth, units in hidden.items()} | {LOGITS: logits}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Columns in dependency order. The last is the newest."""

    columns: tuple[Column, ...] = ()

    def __repr__(self) -> str:
        tasks = (f"{name} ({len(card.classes)} classes)" for name, card in self.cards.items())
        count = sum(column.footprint.parameters for column in self.columns)
        return f"<Model of {', '.join(tasks)}; {count:,} parameters>"

    @classmethod
    def of(cls, column: Column) -> "Model":
        """Returns one column with its ancestors."""
        return cls((*(each for each in column.bases if isinstance(each, Column)), column))

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(column.id for column in self.columns)

    @functools.cached_property
    def names(self) -> list[str | None]:
        """The task that each column answers, or None if it is retired."""
        names = iter(numbered([column.name for column in self.columns if not column.retired]))
        return [None if column.retired else next(names) for column in self.columns]

    @property
    def cards(self) -> dict[str, TaskCard]:
        return {name: c.task for name, c in zip(self.names, self.columns, strict=True) if name}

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

    def with_error(self, split: str, error: float) -> "Model":
        """Notes what was measured of the newest column."""
        *earlier, column = self.columns
        return Model(
            (*earlier, dataclasses.replace(column, errors={**column.errors, split: error}))
        )

    def logits(self, inputs: np.ndarray, position: int = -1) -> np.ndarray:
        """Returns one column's logits for inputs that are prepared as its task's card says."""
        return self.columns[position].logits(Split(inputs, np.zeros(len(inputs), np.int32)))


def columns_of(models: Iterable[Model]) -> tuple[Base, ...]:
    """Returns the columns of several models and all that they read, as the bases of a block."""
    return base.with_ancestors(column for model in models for column in model.columns)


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
