"""Uncertainty from two sources: the spread between repetitions, and the finite test set."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import scipy.special

from abstraction_jax.models.stated_error import CONFIDENCE

_QUANTILE = (1 + CONFIDENCE) / 2


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A mean with its variance. Sums and differences treat their terms as independent.

    Attributes:
        spreads: for each set of repetitions, the variance that it adds and its degrees of freedom.
        test_variance: the variance due to the finite test set.
    """

    mean: float
    spreads: tuple[tuple[float, int], ...] = ()
    test_variance: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float], test_size: int | None = None) -> "Estimate":
        """Takes two or more repetitions. With `test_size`, the values are errors in percent."""
        mean, count = float(np.mean(values)), len(values)
        spread = (float(np.var(values, ddof=1)) / count, count - 1)
        return cls(mean, (spread,), mean * (100 - mean) / test_size if test_size else 0.0)

    @classmethod
    def paired(cls, ours: np.ndarray, theirs: np.ndarray) -> "Estimate":
        """Returns a difference in error, in points, between two methods on the same test examples.

        Each array is (repetitions, examples), and true where the answer was wrong. Examples that
        both get wrong, or both right, add no variance.
        """
        differences = 100 * (ours.mean(axis=0) - theirs.mean(axis=0))
        repeated = (100 * wrong.mean(axis=1) for wrong in (ours, theirs) if len(wrong) > 1)
        spreads = tuple(cls.of(list(errors)).spreads[0] for errors in repeated)
        variance = float(differences.var()) / max(len(differences) - 1, 1)
        return cls(float(differences.mean()), spreads, variance)

    @classmethod
    def average(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Averages conditions of one task. They share a test set, so its variance does not fall."""
        total = sum(estimates[1:], estimates[0]) * (1 / len(estimates))
        return dataclasses.replace(total, test_variance=total.test_variance * len(estimates))

    def __add__(self, other: "Estimate") -> "Estimate":
        variance = self.test_variance + other.test_variance
        return Estimate(self.mean + other.mean, self.spreads + other.spreads, variance)

    def __mul__(self, factor: float) -> "Estimate":
        spreads = tuple((variance * factor**2, freedom) for variance, freedom in self.spreads)
        return Estimate(self.mean * factor, spreads, self.test_variance * factor**2)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def __str__(self) -> str:
        low, high = self.interval()
        return f"{self.mean:+.1f} ({low:+.1f} to {high:+.1f})"

    def interval(self) -> tuple[float, float]:
        """Returns the 95% t interval, with Welch and Satterthwaite's degrees of freedom."""
        variance = self.test_variance + sum(variance for variance, _ in self.spreads)
        denominator = sum(variance**2 / freedom for variance, freedom in self.spreads)
        freedom = min(variance**2 / denominator, 1e9) if denominator else 1e9
        half = scipy.special.stdtrit(freedom, _QUANTILE) * math.sqrt(variance)
        return self.mean - half, self.mean + half
