"""Turns the layers of frozen bases into the one vector that a closed form compares examples by.

A wide layer is shortened by a count sketch (Charikar, Chen and Farach-Colton, 2002), which keeps
inner products on average. A sketch depends on no other example, so it can be stored and used again
when more examples arrive. The functions here take arrays of NumPy or of JAX.
"""

import enum
import functools
import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

BUCKETS = 448  # The most values in an inner layer's sketch. Stored models depend on it.

_HALF_MAX = float(np.finfo(np.float16).max)
_EVENNESS = 1 / 16  # Layers much wider than 16 units get one length for all examples.
_OUTLYING = 6  # A cell this many typical deviations from its column's median is clipped.


class Role(enum.StrEnum):
    """What a layer is, which decides how it is kept, scaled and trusted."""

    LAST = "last"  # A pretrained network's last layer, which is known to be good.
    SENTENCE = "sentence"  # A text encoder's last layer.
    FRAMES = "frames"  # A statistic over a clip's frames, at some depth of a pretrained network.
    CENTRE = "centre"  # The middle of a picture, at some depth of a pretrained network.
    INNER = "inner"  # Any other layer, or a picture's pixels.
    TABLE = "table"  # A table's own columns, each of which has its own units.


_KEPT_WHOLE = (Role.LAST, Role.SENTENCE, Role.TABLE)


def sketch_width(width: int, role: Role) -> int:
    return width if role in _KEPT_WHOLE else min(width, BUCKETS)


def sketch(units: Any, role: Role) -> Any:
    """Adds a wide layer's units into buckets, with random signs. It takes (examples, width)."""
    xp, units, width = units.__array_namespace__(), units.astype(np.float32), units.shape[1]
    if sketch_width(width, role) == width:
        return units
    signed, padding = units * _signs(width), 0 * units[:, : -width % BUCKETS]
    return xp.concatenate([signed, padding], axis=1).reshape(len(units), -1, BUCKETS).sum(axis=1)


@functools.lru_cache
def _signs(width: int) -> np.ndarray:
    # NumPy's random numbers may change between versions, and a hash function's never do.
    bits = np.frombuffer(hashlib.shake_128(b"signs").digest(width), np.uint8) % 2
    return 2 * bits.astype(np.float32) - 1


def kept(units: np.ndarray, role: Role) -> np.ndarray:
    """Returns a sketch as a model keeps it. Inner layers are most of that, so are in float16."""
    if role in _KEPT_WHOLE:
        return sketch(units, role)
    return sketch(units, role).clip(-_HALF_MAX, _HALF_MAX).astype(np.float16)


class Scaling(NamedTuple):
    """Puts sketches of any width and scale on one footing, so that they can be weighed.

    It computes gain * z / sqrt(1 + evenness |z|^2), where z = clip((x - shift) / scale, +-limit).
    """

    shift: np.ndarray
    scale: np.ndarray
    limit: np.ndarray
    evenness: np.ndarray
    gain: np.ndarray

    @classmethod
    def fit(cls, sketches: np.ndarray, role: Role) -> "Scaling":
        """Returns the scaling that gives these examples a total variance of 1."""
        values = sketches.astype(np.float64)
        if role == Role.TABLE:
            shift = np.median(values, axis=0)
            # Cells at the median do not count, or the ones in a column of zeros would be outliers.
            deviations = (each[each > 0] for each in np.abs(values - shift).T)
            reach = _OUTLYING * np.array(
                [np.median(each) if len(each) else 0 for each in deviations]
            )
            scale, evenness = np.clip(values - shift, -reach, reach).std(axis=0), 0.0
        else:
            shift, spread = values.mean(axis=0), values.std(axis=0)
            # Adding the layer's mean spread keeps a nearly constant unit's noise small.
            scale, evenness = spread + spread.mean(), _EVENNESS
            reach = _HALF_MAX * scale
        scale = np.where(scale > 0, scale, 1)
        fields = (shift, scale, reach / scale, evenness, 1)
        scaling = cls(*(np.asarray(field, np.float32) for field in fields))
        return scaling.weighted(1 / (scaling(sketches).var(axis=0).sum() or 1))

    def weighted(self, weight: float) -> "Scaling":
        """Returns the scaling whose inner products are `weight` times as large."""
        return self._replace(gain=np.asarray(self.gain * weight**0.5, np.float32))

    def standardised(self, sketches: Any) -> Any:
        standard = (sketches.astype(np.float32) - self.shift) / self.scale
        return standard.clip(-self.limit, self.limit)

    def __call__(self, sketches: Any) -> Any:
        standard = self.standardised(sketches)
        length = (1 + self.evenness * (standard**2).sum(axis=1, keepdims=True)) ** 0.5
        return standard * (self.gain / length)


def embed(sketches: Mapping[str, Any], scalings: Mapping[str, Scaling]) -> Any:
    """Returns the scaled sketches side by side, (examples, features)."""
    parts = [scaling(sketches[name]) for name, scaling in scalings.items()]
    return parts[0].__array_namespace__().concatenate(parts, axis=1)


def product(a: Any, b: Any) -> Any:
    """Returns a @ b, and multiplies a single row without BLAS.

    BLAS's threads spin for a while after a call, on the cores that a base needs for the next input.
    """
    return np.einsum("ij,jk->ik", a, b) if isinstance(a, np.ndarray) and len(a) == 1 else a @ b


def squared_lengths(rows: Any) -> Any:
    return (rows**2).sum(axis=1)


def squared_distances(a: Any, b: Any, squared_lengths_of_b: Any) -> Any:
    return (a**2).sum(axis=1, keepdims=True) + squared_lengths_of_b - 2 * product(a, b.T)


def gaussian(distances: Any, gamma: float) -> Any:
    """The Gaussian kernel of squared distances, scaled to act as the linear one at a low gamma."""
    return distances.__array_namespace__().exp(distances * (-gamma / 2)) / gamma


def kernel(a: Any, b: Any, gamma: float) -> Any:
    """Compares each row of `a` with each row of `b`. A gamma of 0 stands for the linear kernel."""
    return gaussian(squared_distances(a, b, squared_lengths(b)), gamma) if gamma else a @ b.T


def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """Inverts a positive definite matrix in float64, in under half the time of `np.linalg.inv`."""
    factor = scipy.linalg.cholesky(matrix.astype(np.float64, copy=False), lower=True)
    lower, _ = scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    return lower + np.tril(lower, -1).T
