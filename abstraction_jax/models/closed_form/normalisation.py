"""How a linear column scales a layer."""

from typing import Any, NamedTuple

import numpy as np


class Normalisation(NamedTuple):
    """Computes z / sqrt(1 + evenness |z|^2), where z = (units - shift) / scale."""

    shift: Any
    scale: Any
    evenness: Any

    @classmethod
    def standardising(cls, units: np.ndarray) -> "Normalisation":
        # Measuring from the first example keeps a large offset from rounding the spread away.
        offsets = np.subtract(units, units[0], dtype=np.float32)
        mean = offsets.mean(axis=0)
        offsets -= mean
        spread = np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / len(units))
        return cls(units[0] + mean, np.where(spread > 0, spread, np.inf), np.float32(0))

    def __call__(self, units: Any) -> Any:
        """Takes (examples, units) as an array of NumPy or of JAX."""
        standard = (units - self.shift) / self.scale
        return standard / (1 + self.evenness * (standard**2).sum(axis=1, keepdims=True)) ** 0.5
