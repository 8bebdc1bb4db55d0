"""Decides which examples are left out together, and which stand for the rest."""

import itertools

import numpy as np

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_IN_A_TURN = 4


def fold_numbers(
    labels: np.ndarray, groups: np.ndarray, is_known: np.ndarray, most: int
) -> np.ndarray:
    """Gives each row a fold, so that one whole group of each class is left out at a time.

    Leaving out a single example weakens its class alone, which then loses to the others. With two
    or three examples a class, that error is absurdly high. Here all classes are weakened alike.

    Args:
        is_known: as `splitting.has_other_group` gives it. A group with no such example would only
            take its classes out of the fit, so it gets a fold apart, with a negative number.
        most: a class with more groups than this has several in each fold.
    """
    numbers, next_fold = np.empty(len(labels), int), np.zeros(labels.max() + 1, int)
    apart = itertools.cycle(range(-most, 0))
    for rows in sorted(rows_by_value(groups), key=lambda rows: rows[0]):
        fold = next_fold[labels[rows]].max()
        next_fold[labels[rows]] = fold + 1
        numbers[rows] = fold % most if is_known[rows].any() else next(apart)
    return numbers


def stratified_sample(labels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns at most `size` rows, with the classes in proportion and at least one of each.

    The second array is False for a row that is only there so that its class has one.
    """
    places, is_first = np.empty(len(labels)), np.zeros(len(labels), bool)
    for rows in rows_by_value(labels):
        # Each class is spread evenly from 0 to 1, from a start that is as good as random.
        start = rows[0] * _GOLDEN_RATIO % 1
        places[rows], is_first[rows[0]] = (start + np.arange(len(rows))) / len(rows), True
    taken, rest = np.split(np.lexsort((places, ~is_first)), [max(size, is_first.sum())])
    return np.sort(taken), places[np.sort(taken)] < places[rest].min(initial=1)


def balanced_sample(labels: np.ndarray, size: int) -> np.ndarray:
    """Returns at most `size` rows, taking a few of each class in turn.

    With many classes it takes only some of them, since one example of each would tell nothing.
    """
    turns, first_rows = np.empty((2, len(labels)), int)
    for rows in rows_by_value(labels):
        turns[rows], first_rows[rows] = np.arange(len(rows)) // _IN_A_TURN, rows[0]
    return np.sort(np.lexsort((first_rows, turns))[:size])


def represented(labels: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Returns how many examples of its class each row of a sample stands for."""
    return np.bincount(labels)[labels[sample]] / np.bincount(labels[sample])[labels[sample]]


def rows_by_value(values: np.ndarray) -> list[np.ndarray]:
    """Returns the sorted rows that have each value."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)
