"""Makes a column's probabilities as confident as it is right, by temperature scaling."""

import bisect
import dataclasses

import numpy as np
import scipy.special

from abstraction_jax.data.dataset import Split
from abstraction_jax.models.column import Column

_TEMPERATURES = np.geomspace(1 / 20, 50, 1000)
_MOST_EXAMPLES = 2000


def calibrated(column: Column, logits: np.ndarray, held_out: Split) -> Column:
    """Returns a column with the temperature that suits its logits, and with their error."""
    if not len(held_out):
        return column
    found = temperature(logits[:_MOST_EXAMPLES], held_out.labels[:_MOST_EXAMPLES])
    column = dataclasses.replace(column, temperature=found, errors={})
    return column.with_error("validation", logits.argmax(1) != held_out.labels, held_out.groups)


def temperature(logits: np.ndarray, labels: np.ndarray, prior: float = 0.5) -> float:
    """Returns the temperature at which the mean confidence is nearest to the accuracy.

    Two answers with the accuracy `prior` are added, since a few right answers justify no certainty.
    """
    accuracy = (np.sum(logits.argmax(axis=1) == labels) + 2 * prior) / (len(labels) + 2)

    def confidence(temperature: float) -> float:
        return float(scipy.special.softmax(logits / temperature, axis=1).max(axis=1).mean())

    # Confidence falls as the temperature rises.
    above = bisect.bisect(_TEMPERATURES, -accuracy, key=lambda each: -confidence(each))
    return round(float(_TEMPERATURES[min(above, len(_TEMPERATURES) - 1)]), 3)
