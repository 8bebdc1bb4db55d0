"""Where batches come from: the bases' activations are either looked up or computed again."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from abstraction_jax.data.dataset import Split
from abstraction_jax.models import stack
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.model import EXAMPLES_AT_ONCE, Model
from abstraction_jax.models.network import Inputs
from abstraction_jax.models.preprocessing import Preprocessing
from abstraction_jax.models.stack import Stack
from abstraction_jax.training.regularisers import InputNoise

_VALUES_AT_ONCE = 2**19  # In one layer of a base. More would not fit a processor's cache.


class Batch(NamedTuple):
    inputs: Inputs
    labels: Array
    counts: Array | None = None  # (networks of a bag, batch): how often each drew each example
    old: tuple["Batch", ...] = ()  # One for each earlier task that is rehearsed.


@struct.dataclass
class Source:
    """One split on the device, with what is needed to turn its examples into a column's inputs.

    Either `cached` holds the bases' activations for every example, or `bases` computes them.
    """

    examples: Array | None  # None if nothing reads them any more.
    labels: Array
    view: Preprocessing | None  # None if the column does not read the examples itself.
    bases: Stack
    cached: dict[int, Array]
    depths: tuple[int, ...] = struct.field(pytree_node=False)  # The bases' layers that are read.
    noise: InputNoise | None = None
    counts: Array | None = None  # (examples, networks of a bag)
    old: tuple["Source", ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Array, perturb: Callable[[Array], Array] = lambda x: x) -> Batch:
        x, lateral = None, {depth: _take(units, rows) for depth, units in self.cached.items()}
        if self.examples is not None:
            examples = perturb(_take(self.examples, rows))
            x = None if self.view is None else self.view(examples)
            if self.bases:
                hidden = [outputs.hidden for outputs in stack.forward(self.bases, examples)]
                lateral = stack.side_by_side(hidden, self.depths)
        return Batch(Inputs(x, lateral), _take(self.labels, rows))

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


def make_source(
    split: Split, arch: Architecture, view: Preprocessing, bases: Model, cache: bool
) -> Source:
    """Moves a split to the device. With `cache`, the bases' activations are computed now, once."""
    depths = tuple(arch.lateral_widths([size.units for size in bases.sizes]))
    own_view = view if arch.reads_input else None
    source: Source = jax.device_put(
        Source(split.inputs, split.labels, own_view, bases.stack, {}, depths)
    )  # type: ignore[arg-type]
    if not (cache and bases.columns):
        return source
    examples = source.examples if arch.reads_input else None
    fitting = _VALUES_AT_ONCE // max(max(size.largest_layer, 1) for size in bases.sizes)
    cached = _all_activations(source, min(max(fitting, 16), EXAMPLES_AT_ONCE, len(source)))
    return Source(examples, source.labels, source.view, (), cached, depths)


@jax.jit(static_argnames="size")
def _all_activations(source: Source, size: int) -> dict[int, Array]:
    """Fills one array for each depth in place: joining chunks would need twice the memory."""

    def lateral(start: Array | int) -> dict[int, Array]:
        return source.batch(start + jnp.arange(size)).inputs.lateral

    def fill(chunk: Array, cached: dict[int, Array]) -> dict[int, Array]:
        start = jnp.minimum(chunk * size, len(source) - size)  # The last chunk may overlap.
        put = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return dict(jax.tree.map(put, cached, lateral(start)))

    shapes = jax.eval_shape(lateral, 0)
    empty = {depth: jnp.zeros((len(source), s.shape[1]), s.dtype) for depth, s in shapes.items()}
    return dict(jax.lax.fori_loop(0, -(-len(source) // size), fill, empty))
