"""Where batches come from: the bases' activations are either looked up or computed again."""

import dataclasses
import functools
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.compiling import jit_quickly
from abstraction_jax.data.dataset import Split
from abstraction_jax.models import base
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base, Stored
from abstraction_jax.models.network import Inputs, Network, Params, apply
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.training.regularisers import InputNoise

# On a CPU, JAX uses an array without copying it if its address is a multiple of this.
_ALIGNMENT = 64
# An accelerator holds examples and activations once, for as long as any source uses them.
_on_accelerator = weakref.WeakValueDictionary[Hashable, Array]()


class Batch(NamedTuple):
    inputs: Inputs
    labels: Array
    counts: Array | None = None  # (networks of a bag, batch): how often each drew each example
    weights: Array | None = None  # (batch,): how much each example's class counts
    old: tuple["Batch", ...] = ()  # One for each earlier task that is rehearsed.


@struct.dataclass
class FrozenColumn:
    """A base inside compiled code. It has no name, so bases of one shape share that code."""

    network: Network = struct.field(pytree_node=False)
    bases: tuple[int, ...] = struct.field(pytree_node=False)  # The positions of earlier ones.
    preprocessing: Preprocessing
    params: Params


@struct.dataclass
class Source:
    """One split on the device, with what is needed to turn its examples into a column's inputs.

    Either `cached` holds the bases' activations for every example, or `bases` computes them.
    `cached` has a dictionary by depth for each base, or one for all of them side by side.
    """

    examples: Any  # None if nothing reads them.
    labels: Any
    preprocessing: Preprocessing | None  # None if the column does not read the examples itself.
    bases: tuple[FrozenColumn, ...]
    cached: tuple[dict[int, Any], ...]
    depths: tuple[int, ...] = struct.field(pytree_node=False)  # The bases' layers that are read.
    noise: InputNoise | None = None
    counts: Array | None = None  # (examples, networks of a bag)
    class_weights: Any = None  # (classes,), with a mean of 1 over the examples
    old: tuple["Source", ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Array, perturb: Callable[[Array], Array] = lambda x: x) -> Batch:
        x, hidden = None, jax.tree.map(lambda units: _take(units, rows), self.cached)
        if self.examples is not None:
            examples = perturb(_take(self.examples, rows))
            x = None if self.preprocessing is None else self.preprocessing(examples)
            if self.bases:
                hidden = _hidden_layers(self.bases, examples)
        lateral = side_by_side(hidden, self.depths)
        labels = _take(self.labels, rows)
        weights = None if self.class_weights is None else _take(self.class_weights, labels)
        return Batch(Inputs(x, lateral), labels, weights=weights)

    def training_batch(self, rows: Array, step: Array) -> Batch:
        """As `batch`, with what only training gets. `step` counts from the first epoch."""
        noise = self.noise
        batch = self.batch(rows) if noise is None else self.batch(rows, lambda x: noise(x, step))
        counts = None if self.counts is None else _take(self.counts, rows).T
        # The earlier tasks share a second batch between them, and go through their sets in turn.
        old = [each.in_turn(step, -(-len(rows) // len(self.old))) for each in self.old]
        return batch._replace(counts=counts, old=tuple(old))

    def in_turn(self, step: Array, size: int) -> Batch:
        size = min(size, len(self))
        return self.batch(step % (len(self) // size) * size + jnp.arange(size))


def _take(array: Array, rows: Array) -> Array:
    return array.at[rows].get(mode="clip", wrap_negative_indices=False)


def side_by_side(hidden: Sequence[dict[int, Array]], depths: Iterable[int]) -> dict[int, Array]:
    return {
        depth: jnp.concatenate([layers[depth] for layers in hidden if depth in layers], axis=1)
        for depth in depths
    }


def _hidden_layers(columns: Sequence[FrozenColumn], examples: Array) -> list[dict[int, Array]]:
    hidden: list[dict[int, Array]] = []
    for column in columns:
        read = [hidden[i] for i in column.bases]
        inputs = Inputs(column.preprocessing(examples), side_by_side(read, set().union(*read)))
        hidden.append(apply(column.network, column.params, inputs).hidden)
    return hidden


def frozen(bases: Sequence[Base]) -> tuple[FrozenColumn, ...]:
    ids, columns = [each.id for each in bases], []
    for each in bases:
        assert isinstance(each, TrainedColumn)
        read = tuple(ids.index(earlier.id) for earlier in each.bases if earlier.layers)
        columns.append(FrozenColumn(each.network, read, each.preprocessing, each.params))
    return tuple(columns)


def make_source(
    split: Split,
    arch: Architecture,
    preprocessing: Preprocessing,
    bases: Sequence[Base],
    stored: Stored | None,
) -> Source:
    """Moves a split to the device. Without `stored`, the bases will run on every batch."""
    widths = arch.lateral_widths(base.units_of(bases))
    reads = preprocessing if arch.reads_input else None
    source = Source(None, split.labels, reads, (), (), tuple(widths))
    on_cpu = jax_state.platform() == "cpu"
    if stored is None or not bases:
        source = dataclasses.replace(source, bases=frozen(bases))
    # An accelerator runs columns in less time than the host takes to read their activations.
    elif on_cpu or not all(isinstance(each, TrainedColumn) for each in bases):
        source = dataclasses.replace(source, cached=(_gathered(bases, split, widths, stored),))
    else:
        shared = tuple(_shared_activations(each, split, widths) for each in bases)
        source = dataclasses.replace(source, cached=shared)
    if arch.reads_input or not source.cached:
        examples = split.inputs if on_cpu else _shared_examples(split)
        source = dataclasses.replace(source, examples=examples)
    # Moving a shared array again would wrap it in a new object, which would hide that it is shared.
    return jax.tree.map(lambda x: x if isinstance(x, Array) else jax.device_put(x), source)


def _shared_examples(split: Split) -> Array:
    if (examples := _on_accelerator.get(split.digest)) is None:
        examples = _on_accelerator[split.digest] = jax.device_put(split.inputs)
    return examples


def _shared_activations(column: Base, split: Split, depths: Iterable[int]) -> dict[int, Array]:
    keys = {d: (split.digest, column.id, d) for d in depths if d <= len(column.layers)}
    found = {d: units for d, key in keys.items() if (units := _on_accelerator.get(key)) is not None}
    if missing := tuple(depth for depth in keys if depth not in found):
        lineage = frozen([*(each for each in column.bases if each.layers), column])
        found |= _all_activations(lineage, _shared_examples(split), missing)
        _on_accelerator.update({keys[depth]: found[depth] for depth in missing})
    return found


@functools.partial(jit_quickly, static_argnums=2)
def _all_activations(
    columns: Sequence[FrozenColumn], examples: Array, depths: tuple[int, ...]
) -> dict[int, Array]:
    """Returns the layers of the last column, which may read the others."""
    size = min(base.EXAMPLES_AT_ONCE, len(examples))

    def chunk(start: Array | int) -> dict[int, Array]:
        some = jax.lax.dynamic_slice_in_dim(examples, start, size)
        hidden = _hidden_layers(columns, some)[-1]
        return {depth: hidden[depth].astype(jnp.float32) for depth in depths}

    # The result is filled in place to save memory. JAX moves a last chunk back until it fits.
    def fill(i: Array, whole: dict[int, Array]) -> dict[int, Array]:
        put = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=i * size, axis=0)
        return jax.tree.map(put, whole, chunk(i * size))

    empty = {d: jnp.zeros((len(examples), units.shape[1])) for d, units in chunk(0).items()}
    return jax.lax.fori_loop(0, math.ceil(len(examples) / size), fill, empty)


def _gathered(
    bases: Sequence[Base], split: Split, widths: Mapping[int, int], stored: Stored
) -> dict[int, Any]:
    cached = {depth: _aligned_matrix(len(split), width) for depth, width in widths.items()}
    done = 0
    for chunk, found in base.in_chunks(bases, split, stored):
        for depth, units in base.lateral(bases, widths, found).items():
            cached[depth][done : done + len(chunk)] = units
        done += len(chunk)
    return cached


def _aligned_matrix(rows: int, columns: int) -> np.ndarray:
    room = np.empty(rows * columns + _ALIGNMENT, np.float32)
    start = -room.ctypes.data % _ALIGNMENT // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)
