"""The dense layer and the activation functions, which the kinds of column share.

Activations are (units, batch) and kernels (out, in). In that layout, `jax.vmap` over repetitions
that share a batch gives one wide matmul with no transpose.
"""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax import jax_state

# Accelerators would otherwise round the factors of a float32 product to 10 or 7 bits.
PRECISION = "float32"

LEAKY_SLOPE = 0.01
FIRST_PARAMETRIC_SLOPE = 0.25

_SMALL_BATCH = 32
_SMALL_KERNEL = 25_000  # In weights.


def activate(layer: nn.Module, name: str, total: Array, slopes: tuple[int, ...]) -> Array:
    """Applies an activation function. `slopes` is the shape of a parametric ReLU's parameter."""
    if name == "parametric":
        slope = layer.param("slope", nn.initializers.constant(FIRST_PARAMETRIC_SLOPE), slopes)
        return nn.leaky_relu(total, slope)
    if name == "leaky":
        return nn.leaky_relu(total, LEAKY_SLOPE)
    return {"relu": nn.relu, "softplus": nn.softplus, "sigmoid": nn.sigmoid}[name](total)


def glorot(fan_in: int, fan_out: int) -> Callable[[Array, tuple[int, ...]], Array]:
    limit = math.sqrt(6 / (fan_in + fan_out))
    # Scaling comes last, so a weight is rounded alike whether or not a multiply-add is fused.
    return lambda key, shape: limit * jax.random.uniform(key, shape, jnp.float32, -1, 1)


class Layer(nn.Module):
    """A dense layer with one kernel for the column's own units and one for fixed inputs."""

    width: int
    activation: str | None = None

    @nn.compact
    def __call__(self, units: Array | None, fixed: Array | None = None) -> Array:
        """Maps `units` (units, batch) and `fixed` (batch, features) to (width, batch)."""
        count = 0 if units is None else units.shape[0]
        fixed_size = 0 if fixed is None else fixed.shape[1]
        draw = glorot(count + fixed_size, self.width)

        total = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)[:, None]
        if fixed is not None:
            kernel = self.param("fixed_kernel", draw, (self.width, fixed_size))
            fuses = _is_small_batch_on_a_gpu(len(fixed))
            total += _gpu_products(kernel, fixed) if fuses else row_products(kernel, fixed)
        if units is not None:
            kernel = self.param("own_kernel", draw, (self.width, count))
            fuses = _is_small_batch_on_a_gpu(units.shape[1])
            total += _gpu_products(kernel, units.T) if fuses else _units_product(kernel, units)
        return activate(self, self.activation, total, (self.width, 1)) if self.activation else total


def product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=PRECISION)


def row_products(a: Array, b: Array) -> Array:
    """Returns a @ b.T without copying b."""
    return jax.lax.dot_general(a, b, (((1,), (1,)), ((), ())), precision=PRECISION)


@jax.custom_jvp
def _units_product(kernel: Array, units: Array) -> Array:
    return product(kernel, units)


@_units_product.defjvp
def _units_product_jvp(
    factors: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (kernel, units), (kernel_dot, units_dot) = factors, tangents
    # XLA's fast CPU matmul takes no transposed left factor. Written like this, the backward pass is
    # (cotangent.T @ kernel).T, and the barriers keep XLA from folding the transposes back in.
    barrier: Callable[[Array], Array] = jax.lax.optimization_barrier
    from_units = barrier(row_products(barrier(units_dot.T), kernel)).T
    return product(kernel, units), product(kernel_dot, units) + from_units


def _is_small_batch_on_a_gpu(examples: int) -> bool:
    return jax_state.has_opened("gpu") and examples <= _SMALL_BATCH


@jax.custom_vjp
def _gpu_products(kernel: Array, rows: Array) -> Array:
    """As `row_products`. In training, it takes forms that XLA fuses with their neighbours.

    On a GPU a small step's time goes on launches, and a library's matmul needs one of its own.
    """
    return row_products(kernel, rows)


def _gpu_forward(kernel: Array, rows: Array) -> tuple[Array, tuple[Array, Array]]:
    multiply = _summed_products if kernel.size <= _SMALL_KERNEL else row_products
    return multiply(kernel, rows), (kernel, rows)


def _gpu_backward(factors: tuple[Array, Array], slopes: Array) -> tuple[Array, Array]:
    kernel, rows = factors
    # As a sum over examples, the gradient is fused into the update and is never stored.
    return jnp.sum(slopes[:, :, None] * rows, axis=1), _summed_products(slopes.T, kernel.T)


_gpu_products.defvjp(_gpu_forward, _gpu_backward)


def _summed_products(a: Array, b: Array) -> Array:
    """Returns a @ b.T without a matmul."""
    return jnp.sum(a[:, None] * b[None], axis=2)
