"""The dense column: a multi-layer perceptron that may also read the hidden layers of bases.

It is written for one network. Inside, activations are (units, batch) and kernels (out, in). In
that layout, `jax.vmap` over repetitions that share a batch gives one wide matmul with no transpose.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models.architecture import Architecture

# Accelerators would otherwise round the factors of a float32 product to 10 or 7 bits.
PRECISION = "float32"


class Inputs(NamedTuple):
    """What a column reads. No gradient flows into it."""

    x: Array | None  # (batch, ...), or None if the first layer has width 0
    lateral: dict[int, Array]  # The bases' units side by side, (batch, units), by depth


class Outputs(NamedTuple):
    hidden: dict[int, Array]  # (batch, units), by depth
    logits: Array  # (batch, classes)


class DenseColumn(nn.Module):
    """Computes h[d] = relu(W [h[d + 1], lateral[d + 1]] + b), down to the logits at depth 0."""

    arch: Architecture
    classes: int

    @nn.compact
    def __call__(self, inputs: Inputs) -> Outputs:
        own, hidden = None, {}
        for depth, width in self.arch.hidden.items():
            fixed = [inputs.lateral[depth + 1]] if depth + 1 in inputs.lateral else []
            if depth == len(self.arch.widths):
                assert inputs.x is not None
                fixed.insert(0, inputs.x.reshape(len(inputs.x), -1))
            layer = Layer(width, name=f"depth_{depth}")
            own = nn.relu(layer(own, jnp.concatenate(fixed, axis=1) if fixed else None))
            hidden[depth] = own.T
        return Outputs(hidden, Layer(self.classes, name="output")(own, inputs.lateral.get(1)).T)


class Layer(nn.Module):
    """An affine layer with one kernel for the column's own units and one for fixed inputs."""

    width: int

    @nn.compact
    def __call__(self, own: Array | None, fixed: Array | None) -> Array:
        """Maps `own` (units, batch) and `fixed` (batch, features) to (width, batch)."""
        own_size = 0 if own is None else own.shape[0]
        fixed_size = 0 if fixed is None else fixed.shape[1]
        limit = math.sqrt(6 / (own_size + fixed_size + self.width))

        def glorot(key: Array, size: int) -> Array:
            return jax.random.uniform(key, (self.width, size), jnp.float32, -limit, limit)

        total = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)[:, None]
        if fixed is not None:
            total += _row_products(self.param("fixed_kernel", glorot, fixed_size), fixed)
        if own is not None:
            total += _own_product(self.param("own_kernel", glorot, own_size), own)
        return total


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=PRECISION)


def _row_products(a: Array, b: Array) -> Array:
    """Returns a @ b.T without copying b."""
    return jax.lax.dot_general(a, b, (((1,), (1,)), ((), ())), precision=PRECISION)


@jax.custom_vjp
def _own_product(kernel: Array, units: Array) -> Array:
    return _product(kernel, units)


def _own_product_backward(factors: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    kernel, units = factors
    # XLA's fast CPU matmul takes no transposed left factor, so kernel.T @ cotangent is computed as
    # (cotangent.T @ kernel).T. The barriers keep XLA from folding the transposes back in.
    barrier: Callable[[Array], Array] = jax.lax.optimization_barrier
    to_units = barrier(_product(barrier(cotangent.T), kernel)).T
    return _row_products(cotangent, units), to_units


_own_product.defvjp(lambda *factors: (_own_product(*factors), factors), _own_product_backward)
