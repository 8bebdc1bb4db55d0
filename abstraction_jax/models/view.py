"""How a column sees a task's inputs: at the size and scale that it was trained on."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

CENTRINGS = ("none", "range", "standard")

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow
_EXAMPLES_FOR_STATISTICS = 20_000


@struct.dataclass
class View:
    """Resizes inputs to `shape`, then applies (x - shift) / scale if there is a shift."""

    shape: tuple[int, ...] = struct.field(pytree_node=False)
    shift: np.ndarray | None = None  # One value for each channel or feature.
    scale: np.ndarray | None = None

    @classmethod
    def fit(cls, centring: str, inputs: np.ndarray) -> "View":
        """Returns the view of a new column, from its training inputs alone."""
        shape = inputs.shape[1:]
        if centring == "none":
            return cls(shape)
        if centring == "range":
            half = np.full(shape[-1], 0.5, np.float32)
            return cls(shape, half, half)
        values = inputs[:_EXAMPLES_FOR_STATISTICS].reshape(-1, shape[-1])
        unit = 255 if inputs.dtype == np.uint8 else 1
        mean = values.mean(axis=0, dtype=np.float64) / unit
        spread = values.std(axis=0, dtype=np.float64) / unit
        constant = values.min(axis=0) == values.max(axis=0)
        return cls(shape, np.float32(mean), np.where(constant, 1, spread).astype(np.float32))

    def __call__(self, inputs: Array) -> Array:
        x = inputs.astype(jnp.float32) / 255 if inputs.dtype == jnp.uint8 else inputs
        if x.shape[1:] != self.shape:
            if (x.shape[-1], self.shape[-1]) == (3, 1):
                x = jnp.sum(x * jnp.array(_LUMA), axis=-1, keepdims=True)
            x = jax.image.resize(x, (len(x), *self.shape), "linear")
        return x if self.shift is None else (x - self.shift) / self.scale


def can_convert(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Images convert to any image, and a vector to nothing but a vector of its length."""
    return len(shape) == len(target) == 3 or shape == target
