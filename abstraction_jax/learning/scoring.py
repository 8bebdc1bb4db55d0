"""A model's answers on examples that it did not learn from, as a work directory keeps them."""

import numpy as np
import scipy.special

from abstraction_jax.data.class_weights import is_skewed, recalls
from abstraction_jax.data.dataset import Dataset
from abstraction_jax.models.base import Stored
from abstraction_jax.training.fit import Fitted

_SHOWN = 12


def answers(fitted: Fitted, data: Dataset, stored: Stored) -> dict[str, np.ndarray]:
    """Scores the test examples or, if there are none, takes the left-out answers.

    `rows` count through all three splits, and `mistakes` are the most confident among those rows,
    but for those that are shown as doubtful labels.
    """
    if len(data.test):
        scored, first = data.test, len(data.train) + len(data.valid)
        rows = first + np.arange(len(scored))
        probabilities = np.nan_to_num(fitted.model.columns[-1].probabilities(scored, stored))
    else:
        rows, logits = fitted.left_out or (np.empty(0, int), np.empty((0, len(data.card.classes))))
        probabilities = scipy.special.softmax(np.nan_to_num(logits), axis=1)
        scored = data.whole.take(rows)
    given, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    correct = given == scored.labels
    doubts = _doubts(fitted, data)
    wrong = np.flatnonzero(~correct & ~np.isin(rows, doubts.get("doubted_rows", ())))
    mistakes = wrong[np.argsort(-confidence[wrong], kind="stable")][:_SHOWN]
    names = [] if scored.originals is None else scored.originals.take(mistakes).names
    return {
        "rows": rows,
        "groups": scored.groups,
        "truth": scored.labels,
        "answers": given.astype(np.int32),
        "correct": correct,
        "inputs": scored.inputs[:_SHOWN],
        "labels": scored.labels[:_SHOWN],
        "mistakes": mistakes,
        "mistaken_inputs": scored.inputs[mistakes],
        "mistaken_names": np.array(names, str),
        "confidence": confidence[mistakes],
        "curve": np.array(fitted.curve),
        **doubts,
    }


def _doubts(fitted: Fitted, data: Dataset) -> dict[str, np.ndarray]:
    """Returns the most doubtful of the training examples that were taken for another class."""
    if fitted.doubts is None or data.train.originals is None:
        return {}
    rows, suggested, _ = fitted.doubts
    labels = np.append(data.train.labels, data.valid.labels)
    shown = np.flatnonzero(suggested != labels[rows])[:_SHOWN]
    doubted = data.whole.take(rows[shown])
    return {
        "doubted_rows": rows[shown],
        "doubted_labels": doubted.labels,
        "doubted_inputs": doubted.inputs,
        "doubted_names": np.array(data.originals.take(rows[shown]).names, str),
        "suggested": suggested[shown],
    }


def balanced_error(truth: np.ndarray, correct: np.ndarray) -> float | None:
    """Returns the mean of the classes' errors in percent, if some class is rare."""
    if not (len(truth) and is_skewed(np.bincount(truth))):
        return None
    return 100 * float(1 - np.mean(list(recalls(truth, correct).values())))
