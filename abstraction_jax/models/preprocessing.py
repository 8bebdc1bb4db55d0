"""How a column sees a task's inputs: at the size and scale that it was trained on."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from abstraction_jax.data.pixels import GREY_OR_COLOUR, LUMA

_EXAMPLES_FOR_STATISTICS = 20_000
_VALUES_AT_ONCE = 1_000_000  # Each takes eight bytes while the variance is summed.


@struct.dataclass
class Preprocessing:
    """Resizes inputs to `shape`, then applies (x - shift) / scale if there is a shift."""

    shape: tuple[int, ...] = struct.field(pytree_node=False)
    shift: np.ndarray | None = None  # One value for each channel or feature.
    scale: np.ndarray | None = None

    @classmethod
    def fit(cls, centring: str, inputs: np.ndarray) -> "Preprocessing":
        """Returns the preprocessing of a new column, from its training inputs alone."""
        shape = inputs.shape[1:] if inputs.size else ()
        if centring == "none" or not shape:
            return cls(shape)
        if centring == "range":
            half = np.full(shape[-1], 0.5, np.float32)
            return cls(shape, half, half)
        unit = 255 if inputs.dtype == np.uint8 else 1
        sample = inputs[:_EXAMPLES_FOR_STATISTICS].reshape(-1, shape[-1])
        shift = sample.mean(axis=0, dtype=np.float64)
        parts = np.array_split(sample, 1 + sample.size // _VALUES_AT_ONCE)
        variance = sum(np.square(part - shift).sum(axis=0) for part in parts) / len(sample)
        extent = np.ptp(inputs.reshape(-1, shape[-1]), axis=0)
        # The floor keeps a rarely set feature from becoming huge, and a constant one is ignored.
        spread = np.maximum(np.sqrt(variance), extent / 8)
        scale = np.where(extent > 0, spread, np.inf)
        return cls(shape, (shift / unit).astype(np.float32), (scale / unit).astype(np.float32))

    def __call__(self, inputs: Array) -> Array:
        x = as_floats(inputs)
        if self.shape and x.shape[1:] != self.shape:  # It has none if only bases read the input.
            if (x.shape[-1], self.shape[-1]) == (3, 1):
                x = jnp.sum(x * jnp.array(LUMA), axis=-1, keepdims=True)
            x = jax.image.resize(x, (len(x), *self.shape), "linear")
        return x if self.shift is None or self.scale is None else (x - self.shift) / self.scale


def as_floats(inputs: Array) -> Array:
    return inputs.astype(jnp.float32) / 255 if inputs.dtype == jnp.uint8 else inputs


def can_convert(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Images convert to any size, and between grey and colour. Vectors do not convert."""
    if len(shape) == len(target) == 3:
        return shape[2] == target[2] or {shape[2], target[2]} == set(GREY_OR_COLOUR)
    return shape == target
