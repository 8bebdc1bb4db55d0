"""The forward pass through a flat list of frozen columns.

A `Stack` holds shapes and arrays but no names, so models of one shape share compiled code.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array

from abstraction_jax.models.dense import DenseColumn, Inputs, Outputs
from abstraction_jax.models.view import View

Params = dict[str, Any]


@struct.dataclass
class FrozenColumn:
    network: DenseColumn = struct.field(pytree_node=False)
    bases: tuple[int, ...] = struct.field(pytree_node=False)  # Earlier positions in the stack.
    view: View
    params: Params


Stack = tuple[FrozenColumn, ...]


def forward(stack: Stack, inputs: Array) -> list[Outputs]:
    """Runs each column once, in order. Under `jax.jit`, outputs that go unused cost nothing."""
    outputs: list[Outputs] = []
    for column in stack:
        lateral = side_by_side([outputs[position].hidden for position in column.bases])
        outputs.append(apply(column.network, column.params, Inputs(column.view(inputs), lateral)))
    return outputs


def apply(network: DenseColumn, params: Params, inputs: Inputs) -> Outputs:
    return Outputs(*network.apply({"params": params}, inputs))


def side_by_side(
    hidden: Sequence[dict[int, Array]], depths: Iterable[int] | None = None
) -> dict[int, Array]:
    """Joins several columns' activations at each of `depths` (by default, all that they have)."""
    depths = {depth for layers in hidden for depth in layers} if depths is None else depths
    return {
        depth: jnp.concatenate([layers[depth] for layers in hidden if depth in layers], axis=1)
        for depth in depths
    }
