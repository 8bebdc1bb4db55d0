"""Classes of very different sizes, for which the plain error says little."""

import numpy as np

_SKEWED = 3  # The most common class, in times the rarest.


def is_skewed(counts: np.ndarray) -> bool:
    present = counts[counts > 0]
    return bool(present.max() >= _SKEWED * present.min())
