"""Where batches come from: the bases' activations are either looked up or computed again."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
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
    """

    examples: Any  # None if nothing reads them.
    labels: Any
    preprocessing: Preprocessing | None  # None if the column does not read the examples itself.
    bases: tuple[FrozenColumn, ...]
    cached: dict[int, Any]
    depths: tuple[int, ...] = struct.field(pytree_node=False)  # The bases' layers that are read.
    noise: InputNoise | None = None
    counts: Array | None = None  # (examples, networks of a bag)
    class_weights: Any = None  # (classes,), with a mean of 1 over the examples
    old: tuple["Source", ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Array, perturb: Callable[[Array], Array] = lambda x: x) -> Batch:
        x, lateral = None, {depth: _take(units, rows) for depth, units in self.cached.items()}
        if self.examples is not None:
            examples = perturb(_take(self.examples, rows))
            x = None if self.preprocessing is None else self.preprocessing(examples)
            if self.bases:
                lateral = side_by_side(_hidden_layers(self.bases, examples), self.depths)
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
    source = Source(split.inputs, split.labels, reads, (), {}, tuple(widths))
    if stored is None or not bases:
        return jax.device_put(dataclasses.replace(source, bases=frozen(bases)))
    # An accelerator runs columns in less time than the host takes to read their activations.
    if jax_state.platform() != "cpu" and all(isinstance(each, TrainedColumn) for each in bases):
        cached = _all_activations(frozen(bases), split.inputs, source.depths)
    else:
        cached = _gathered(bases, split, widths, stored)
    examples = split.inputs if arch.reads_input else None
    return jax.device_put(dataclasses.replace(source, examples=examples, cached=cached))


@functools.partial(jit_quickly, static_argnums=2)
def _all_activations(
    columns: Sequence[FrozenColumn], examples: np.ndarray, depths: tuple[int, ...]
) -> dict[int, Array]:
    size = min(base.EXAMPLES_AT_ONCE, len(examples))

    def chunk(start: Array | int) -> dict[int, Array]:
        some = jax.lax.dynamic_slice_in_dim(examples, start, size)
        lateral = side_by_side(_hidden_layers(columns, some), depths)
        return {depth: units.astype(jnp.float32) for depth, units in lateral.items()}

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
