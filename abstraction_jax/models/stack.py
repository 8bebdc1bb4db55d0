"""The forward pass through a flat list of frozen columns.

A `Stack` holds shapes and arrays but no names, so models of one shape share compiled code.
"""

from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from abstraction_jax.models.network import Inputs, Network, Outputs, Params, apply
from abstraction_jax.models.preprocessing import Preprocessing


@struct.dataclass
class FrozenColumn:
    network: Network = struct.field(pytree_node=False)
    bases: tuple[int, ...] = struct.field(pytree_node=False)  # Earlier positions in the stack.
    view: Preprocessing
    params: Params


Stack = tuple[FrozenColumn, ...]


def forward(stack: Stack, inputs: Array) -> list[Outputs]:
    """Runs each column once, in order. Under `jax.jit`, outputs that go unused cost nothing."""
    outputs: list[Outputs] = []
    for column in stack:
        outputs.append(apply(column.network, column.params, _inputs(column, inputs, outputs)))
    return outputs


@jax.jit
def last_inputs(stack: Stack, inputs: Array) -> Inputs:
    """Returns what the last column is given."""
    return _inputs(stack[-1], inputs, forward(stack[:-1], inputs))


def _inputs(column: FrozenColumn, inputs: Array, earlier: Sequence[Outputs]) -> Inputs:
    return Inputs(column.view(inputs), side_by_side([earlier[i].hidden for i in column.bases]))


def side_by_side(
    hidden: Sequence[dict[int, Array]], depths: Iterable[int] | None = None
) -> dict[int, Array]:
    """Joins several columns' activations at each of `depths` (by default, all that they have)."""
    depths = {depth for layers in hidden for depth in layers} if depths is None else depths
    return {
        depth: jnp.concatenate([layers[depth] for layers in hidden if depth in layers], axis=1)
        for depth in depths
    }
