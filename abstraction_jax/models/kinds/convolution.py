"""The convolution of (batch, height, width, channels) with a kernel (window values, channels)."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.models.layers import PRECISION, product

_IMAGES_IN_CACHE = 4


def convolved(maps: Array, kernel: Array, window: int, stride: int, is_fixed: bool) -> Array:
    """Pads with zeros, so that no image is too small. No gradient flows into fixed `maps`."""
    if is_fixed or stride > 1 or not jax_state.has_opened("cpu"):
        return _as_product(maps, kernel, window, stride)
    return _with_gradients_for_a_cpu(maps, kernel, window)


def _as_product(maps: Array, kernel: Array, window: int, stride: int = 1) -> Array:
    windows = _windows(maps, window, stride)
    return product(windows.reshape(-1, len(kernel)), kernel).reshape(*windows.shape[:-1], -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _with_gradients_for_a_cpu(maps: Array, kernel: Array, window: int) -> Array:
    """In a compiled loop, JAX's own gradients of `lax.conv` are many times slower than these."""
    return _as_product(maps, kernel, window)


def _forward(maps: Array, kernel: Array, window: int) -> tuple[Array, tuple[Array, Array]]:
    square = kernel.reshape(window, window, maps.shape[-1], -1)
    return _direct(maps, square, ((window - 1) // 2, window // 2)), (maps, square)


def _backward(window: int, kept: tuple[Array, Array], slopes: Array) -> tuple[Array, Array]:
    maps, square = kept
    mirrored = square[::-1, ::-1].swapaxes(2, 3)
    of_maps = _direct(slopes, mirrored, (window // 2, (window - 1) // 2))

    def add(total: Array, some: tuple[Array, Array]) -> tuple[Array, None]:
        windows = _windows(some[0], window, 1).reshape(-1, total.shape[1])
        # Without the barrier, XLA would copy them into another order first.
        rows = jax.lax.optimization_barrier(some[1].reshape(-1, len(total)))
        return total + jnp.einsum("pc,pw->cw", rows, windows, precision=PRECISION), None

    size = math.gcd(len(maps), _IMAGES_IN_CACHE)
    chunks = maps.reshape(-1, size, *maps.shape[1:]), slopes.reshape(-1, size, *slopes.shape[1:])
    zeros = jnp.zeros((slopes.shape[-1], window**2 * maps.shape[-1]), slopes.dtype)
    return of_maps, jax.lax.scan(add, zeros, chunks)[0].T


_with_gradients_for_a_cpu.defvjp(_forward, _backward)


def _direct(maps: Array, square: Array, padding: tuple[int, int]) -> Array:
    @jax.custom_batching.sequential_vmap  # `vmap` would make a grouped convolution, which is slow.
    def one(maps: Array, square: Array) -> Array:
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            maps, square, (1, 1), [padding] * 2, dimension_numbers=layout, precision=PRECISION
        )

    return one(maps, square)


def _windows(maps: Array, window: int, stride: int) -> Array:
    """Returns each window's values as channels."""
    sides = maps.shape[1:3]
    padding = jax.lax.padtype_to_pads(sides, (window, window), (stride, stride), "SAME")
    # Without the barrier, XLA would compute the maps again for each place in the window.
    windows = jax.lax.optimization_barrier(_padded(_padded(maps, 1, *padding[0]), 2, *padding[1]))
    for axis in (2, 1):  # One axis at a time copies fewer and longer runs of values.
        reach = stride * (math.ceil(maps.shape[axis] / stride) - 1) + 1
        shifted = [jax.lax.slice_in_dim(windows, i, i + reach, stride, axis) for i in range(window)]
        windows = jnp.concatenate(shifted, axis=-1)
    return windows


def _padded(maps: Array, axis: int, before: int, after: int) -> Array:
    """Adds zeros along an axis. The ONNX converter takes neither `jnp.pad` nor empty arrays."""

    def zeros(length: int) -> Array:
        return jnp.zeros((*maps.shape[:axis], length, *maps.shape[axis + 1 :]))

    maps = jnp.concatenate([zeros(before), maps], axis) if before else maps
    return jnp.concatenate([maps, zeros(after)], axis) if after else maps
