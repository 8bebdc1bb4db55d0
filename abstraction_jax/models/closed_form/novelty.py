"""Says how unlike the training examples an input is.

An input is familiar if a Gaussian process on the training examples has a low variance there
(Rasmussen and Williams, 2006, chapter 2), if it is near their mean, and if one class has a high
score and a clear lead. None of these signs has a scale of its own, so each is measured against the
examples that were left out. Stored models depend on the constants here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.models.closed_form import features

_GAMMA = 1.0
_NOISE = 0.1
_WEIGHTS = np.array([-0.6, -0.4, 0.9, 0.4])  # Of the signs, each in units of its own spread.


def points(classes: int) -> slice:
    """Returns the centres that the process rests on. An answer costs the square of their number."""
    return slice(max(2000, 3 * classes))


def precision(centres: np.ndarray) -> np.ndarray:
    """Returns the inverse of the process's covariance at the training examples."""
    covariance = features.kernel(centres, centres, _GAMMA)
    return features.positive_inverse(covariance + _NOISE * np.eye(len(centres)))


def variances(distances: Any, precision: np.ndarray) -> Any:
    """Returns the variance at new inputs, given their squared distances from the centres."""
    covariances = features.gaussian(distances, _GAMMA)
    explained = (features.product(covariances, precision) * covariances).sum(axis=1)
    return _NOISE + (1 / _GAMMA - explained).clip(0)


def left_out_variances(centres: np.ndarray, groups: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the variance at each example, given only the examples outside its group."""
    inverse, found = precision(centres), np.empty(len(centres))
    for rows in groups:
        found[rows] = np.linalg.inv(inverse[np.ix_(rows, rows)]).diagonal()
    return found


def stretch(count: int, table_weight: float) -> float:
    """Returns the factor that makes a new input's squared distances like a training example's.

    A training example has helped to set the scaling. On average that makes it 1 / count further
    from the others in a layer of fixed length, and 2 / count nearer in a standardised table.
    """
    return float(np.exp((1 - 3 * table_weight) / count))


def log_lengths(
    sketches: Mapping[str, Any],
    scalings: Mapping[str, features.Scaling],
    layer_weights: Mapping[str, np.ndarray],
) -> Any:
    """Returns how far inputs are from the training examples' mean, which the scalings take out."""
    squares = {
        name: scaling.standardised(sketches[name]) ** 2 for name, scaling in scalings.items()
    }
    return sum(
        float(layer_weights[name]) * each.__array_namespace__().log(1 + each.sum(axis=1))
        for name, each in squares.items()
    )


def signs(variances: Any, log_lengths: Any, scores: Any) -> Any:
    """Returns the four signs of each input, (inputs, signs)."""
    xp, best = scores.__array_namespace__(), scores.max(axis=1, keepdims=True)
    second = xp.where(scores < best, scores, scores.min(axis=1, keepdims=True)).max(axis=1)
    # A linear kernel's scores grow without end, but a score beyond the target of 1 is no better.
    best, second = best[:, 0].clip(max=1), second.clip(0)
    return xp.stack([xp.log(variances), log_lengths, best, best - second], axis=1)


class Familiarity(NamedTuple):
    """A weighted sum of the `signs`."""

    slopes: np.ndarray
    of_left_out: np.ndarray

    @classmethod
    def fit(cls, signs: np.ndarray) -> "Familiarity":
        slopes = _WEIGHTS / (signs.std(axis=0) + 1e-3)
        return cls(slopes.astype(np.float32), np.sort(signs @ slopes).astype(np.float32))

    def novelty(self, signs: Any) -> Any:
        """Returns the share of the left-out examples that look more familiar than each input."""
        familiarity = signs @ self.slopes
        return (familiarity[:, None] < self.of_left_out).astype(np.float32).mean(axis=1)
