"""The shapes of a column's parameters, worked out without computing or opening a device."""

import functools
import math

import jax
import jax.numpy as jnp

from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.dense import DenseColumn, Inputs
from abstraction_jax.models.stack import Params


@functools.cache
def parameter_shapes(
    arch: Architecture, shape: tuple[int, ...], classes: int, bases: tuple[Architecture, ...] = ()
) -> Params:
    """Returns a column's parameter tree with a `jax.ShapeDtypeStruct` for each array."""
    widths = arch.lateral_widths(bases)

    def initialise() -> Params:
        lateral = {depth: jnp.zeros((1, width)) for depth, width in widths.items()}
        inputs = Inputs(jnp.zeros((1, *shape)), lateral)
        return dict(DenseColumn(arch, classes).init(jax.random.key(0), inputs)["params"])

    return dict(jax.eval_shape(initialise))


def parameter_count(shapes: Params) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes))
