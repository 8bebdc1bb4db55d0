"""The convolutional column: convolutions that alternate with pooling, and then dense layers."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.layers import Layer, activate, glorot, product
from abstraction_jax.models.network import Inputs, Network, Params, Thinning, layer_name

_POOL = 2


class ConvolutionalColumn(Network):
    """The last `dense_layers` widths count units, and those before them channels."""

    @nn.compact
    def __call__(self, inputs: Inputs, thin: Thinning) -> tuple[dict[int, Array], Array]:
        maps, hidden = inputs.x, {}
        if maps is None or maps.ndim != 4:
            raise UserError(f"{self.arch} takes images, not vectors of features.")
        for depth in self._convolutions():
            maps = Convolution(self.arch, depth, name=layer_name(depth))(maps)
            hidden[depth], maps = maps.reshape(len(maps), -1), thin(depth, maps)
        previous = maps.reshape(len(maps), -1).T
        for depth in range(self.arch["dense_layers"], 0, -1):
            layer = Layer(self.arch.hidden[depth], self.arch["activation"], name=layer_name(depth))
            units = layer(previous)
            hidden[depth], previous = units.T, thin(depth, units)
        return hidden, Layer(self.classes, name=layer_name(0))(previous).T

    @nn.nowrap
    def positions(self, shape: tuple[int, ...]) -> dict[int, int]:
        sides, found = np.array(shape[:2]), {}
        for depth in self._convolutions():
            sides = -(-sides // self.arch["stride"])
            found[depth] = int(sides.prod())
            sides = sides if self.arch["pooling"] == "none" else -(-sides // _POOL)
        return found

    @nn.nowrap
    def pictures(self, first_layer: Params, shape: tuple[int, ...]) -> np.ndarray:
        window = self.arch["window"]
        return first_layer["fixed_kernel"].T.reshape(-1, window, window, shape[-1])

    @nn.nowrap
    def _convolutions(self) -> range:
        if not (depths := range(len(self.arch.widths), self.arch["dense_layers"], -1)):
            raise UserError(
                f"{self.arch} has no convolution, since its last {self.arch['dense_layers']} "
                "layer(s) are dense. Give channels first, as in CNN-16-32-64."
            )
        return depths


class Convolution(nn.Module):
    """Convolves (batch, height, width, channels), applies the activation, and pools."""

    arch: Architecture
    depth: int

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        arch, channels = self.arch, self.arch.hidden[self.depth]
        size, is_first = maps.shape[-1] * arch["window"] ** 2, self.depth == len(arch.widths)
        name = "fixed_kernel" if is_first else "own_kernel"
        kernel = self.param(name, glorot(size, channels * arch["window"] ** 2), (size, channels))
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        total = convolved(maps, kernel, arch["window"], arch["stride"])

        def activated(total: Array) -> Array:
            return activate(self, arch["activation"], total + bias, (channels,))

        # A monotonic activation commutes with max pooling, so it is applied afterwards, to a
        # quarter of the values. A parametric ReLU is not monotonic if its slope is negative.
        if arch["pooling"] == "max" and arch["activation"] != "parametric":
            return activated(_pooled(total, "max"))
        return _pooled(activated(total), arch["pooling"])


def convolved(maps: Array, kernel: Array, window: int, stride: int) -> Array:
    """Convolves (batch, height, width, channels) with a kernel (window values, channels).

    It is one matrix product, since in a compiled loop on a CPU the gradients of `lax.conv` are many
    times slower. The maps are padded with zeros, so that no image is too small.
    """
    windows = _windows(maps, window, stride)
    return product(windows.reshape(-1, len(kernel)), kernel).reshape(*windows.shape[:-1], -1)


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


def _pooled(maps: Array, pooling: str) -> Array:
    if pooling == "none":
        return maps
    batch, height, width, channels = maps.shape
    if height % _POOL or width % _POOL:
        # Repeating an odd last row changes neither its maximum nor its mean.
        maps = jnp.pad(maps, [(0, 0), (0, height % _POOL), (0, width % _POOL), (0, 0)], "edge")
    cells = maps.reshape(batch, -1, _POOL, maps.shape[2] // _POOL, _POOL, channels)
    return _largest(cells) if pooling == "max" else cells.mean(axis=(2, 4))


@jax.custom_jvp
def _largest(cells: Array) -> Array:
    """Maps (batch, height, 2, width, 2, channels) to the largest value of each 2x2 cell."""
    return cells.max(axis=(2, 4))


@_largest.defjvp
def _largest_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The first of equal values gets the whole gradient. JAX's rule splits it, and is slower."""
    (cells,), (cells_dot,) = primals, tangents
    corners = [cells[:, :, row, :, column] for row in range(_POOL) for column in range(_POOL)]
    largest = functools.reduce(jnp.maximum, corners)
    winner = jnp.full_like(largest, len(corners) - 1)
    for place in reversed(range(len(corners) - 1)):
        winner = jnp.where(corners[place] == largest, place, winner)
    # Without the barrier, XLA would find the winner again for each of the four places.
    largest, winner = jax.lax.optimization_barrier((largest, winner))
    places = np.arange(len(corners), dtype=np.float32).reshape(_POOL, 1, _POOL, 1)
    return largest, jnp.where(winner[:, :, None, :, None] == places, cells_dot, 0).sum(axis=(2, 4))
