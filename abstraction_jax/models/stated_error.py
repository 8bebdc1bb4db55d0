"""The one error that a task states of itself, with its interval and what it rests on."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

CONFIDENCE = 0.95

_SOURCES = {
    "test": "test examples",
    "validation": "examples that training was stopped on",
    "left out": "training examples, each answered by a fit that left it out",
}
NO_ESTIMATE = (
    "There is no estimate of the error. That takes two examples of a class which are not near "
    "copies of each other, and which no base has learned."
)


class StatedError(NamedTuple):
    """An error in percent, measured on `examples` that are worth `independent` ones."""

    percent: float
    source: str
    examples: int
    independent: float
    overlap: int = 0  # How many of them the user's own splits also have in training, or nearly.

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.percent, self.independent)

    def __str__(self) -> str:
        low, high = self.interval
        overlap = f" Your splits overlap: {self.overlap:,} test examples were learned from."
        return (
            f"Expect about {self.percent:.1f}% of new answers to be wrong (95% interval "
            f"{low:.1f}-{high:.1f}). That rests on {self.examples:,} {_SOURCES[self.source]}."
            f"{overlap if self.overlap else ''}"
        )


def independent_count(groups: np.ndarray) -> float:
    """Returns Kish's effective sample size, as if a group's answers were all right or all wrong."""
    sizes = np.unique(groups, return_counts=True)[1]
    return round(float(sizes.sum() ** 2 / max(np.sum(sizes**2), 1)), 2)


def wilson_interval(percent: float, examples: float) -> tuple[float, float]:
    """Returns the 95% interval, in percent, of an error measured on so many examples."""
    p, z2 = percent / 100, scipy.special.ndtri((1 + CONFIDENCE) / 2) ** 2 / examples
    centre, half = p + z2 / 2, math.sqrt(z2 * p * (1 - p) + z2**2 / 4)
    return max(100 * (centre - half) / (1 + z2), 0.0), min(100 * (centre + half) / (1 + z2), 100.0)
