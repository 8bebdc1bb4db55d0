"""Makes a column's probabilities as confident as it is right, by temperature scaling."""

import bisect
import dataclasses

import numpy as np
import scipy.special

from abstraction_jax.data.dataset import Split
from abstraction_jax.models.base import Stored
from abstraction_jax.models.model import Model

_TEMPERATURES = np.geomspace(1 / 20, 50, 1000)
_MOST_EXAMPLES = 2000


def calibrated(model: Model, held_out: Split, stored: Stored) -> Model:
    """Returns a model whose newest column has the temperature that suits `held_out`."""
    *earlier, column = model.columns
    logits = column.logits(held_out, stored)
    found = temperature(logits[:_MOST_EXAMPLES], held_out.labels[:_MOST_EXAMPLES])
    error = 100 * float(np.mean(logits.argmax(axis=1) != held_out.labels))
    column = dataclasses.replace(column, temperature=found, errors={"validation": error})
    return Model((*earlier, column))


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Returns the temperature at which the mean confidence is nearest to the accuracy.

    One right and one wrong answer are added, since a few right answers do not justify certainty.
    """
    accuracy = (np.sum(logits.argmax(axis=1) == labels) + 1) / (len(labels) + 2)

    def confidence(temperature: float) -> float:
        return float(scipy.special.softmax(logits / temperature, axis=1).max(axis=1).mean())

    # Confidence falls as the temperature rises.
    above = bisect.bisect(_TEMPERATURES, -accuracy, key=lambda each: -confidence(each))
    return round(float(_TEMPERATURES[min(above, len(_TEMPERATURES) - 1)]), 3)
