"""Puts layers of any width and scale on one footing, so that their weighted sum has a meaning."""

from typing import Any, NamedTuple

import numpy as np

_SPREAD_FLOOR = 1.0  # Of the layer's mean spread. It keeps a nearly constant unit's noise small.
# This gives all examples nearly the same length in a wide layer, where only direction matters. In a
# layer of few units an example's length tells its class too, and is nearly kept.
_EVENNESS = 1 / 16


class Normalisation(NamedTuple):
    """Computes z / sqrt(1 + evenness |z|^2), where z = (units - shift) / scale."""

    shift: Any
    scale: Any
    evenness: Any

    @classmethod
    def fit(
        cls, units: np.ndarray, floor: float = _SPREAD_FLOOR, evenness: float = _EVENNESS
    ) -> "Normalisation":
        # Measuring from the first example keeps a large offset from rounding the spread away.
        offsets = np.subtract(units, units[0], dtype=np.float32)
        mean = offsets.mean(axis=0)
        offsets -= mean
        spread = np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / len(units))
        scale = spread + floor * spread.mean()
        return cls(units[0] + mean, np.where(scale > 0, scale, np.inf), np.float32(evenness))

    def __call__(self, units: Any) -> Any:
        """Takes (examples, units) as an array of NumPy or of JAX."""
        standard = (units - self.shift) / self.scale
        return standard / (1 + self.evenness * (standard**2).sum(axis=1, keepdims=True)) ** 0.5
