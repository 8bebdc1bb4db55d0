"""A model's answers on examples that it did not learn from, as a work directory keeps them."""

import numpy as np
import scipy.special

from abstraction_jax.data.class_weights import is_skewed
from abstraction_jax.data.dataset import Dataset
from abstraction_jax.models.base import Stored
from abstraction_jax.training.fit import Fitted

_SHOWN = 12


def answers(fitted: Fitted, data: Dataset, stored: Stored) -> dict[str, np.ndarray]:
    """Scores the test examples or, if there are none, takes the left-out answers.

    `rows` count through all three splits, and `mistakes` are the most confident among those rows.
    """
    if len(data.test):
        scored, first = data.test, len(data.train) + len(data.valid)
        rows = first + np.arange(len(scored))
        probabilities = np.nan_to_num(fitted.model.columns[-1].probabilities(scored, stored))
    else:
        assert fitted.left_out is not None
        rows, probabilities = fitted.left_out.rows, scipy.special.softmax(fitted.left_out.logits, 1)
        scored = data.whole.take(rows)
    given, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    correct = given == scored.labels
    mistakes = np.lexsort((-confidence, correct))[: min(_SHOWN, np.sum(~correct))]
    names = [] if scored.originals is None else scored.originals.take(mistakes).names
    return {
        "rows": rows,
        "truth": scored.labels,
        "answers": given.astype(np.int32),
        "correct": correct,
        "inputs": scored.inputs[:_SHOWN],
        "labels": scored.labels[:_SHOWN],
        "mistakes": mistakes,
        "mistaken_inputs": scored.inputs[mistakes],
        "mistaken_names": np.array(names, str),
        "confidence": confidence[mistakes],
    }


def balanced_error(truth: np.ndarray, correct: np.ndarray) -> float | None:
    """Returns the mean of the classes' errors in percent, if some class is rare."""
    counts = np.bincount(truth)
    if not (len(truth) and is_skewed(counts)):
        return None
    return 100 * float(1 - np.mean(np.bincount(truth, correct)[counts > 0] / counts[counts > 0]))
