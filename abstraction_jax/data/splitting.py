"""Seeded, stratified splits. Each function takes and returns row numbers."""

import numpy as np

from abstraction_jax.data.examples import UNSPLIT
from abstraction_jax.errors import UserError

HELD_OUT_SHARE = 0.15  # For validation, and again for test.
MOST_HELD_OUT = 10_000


def stratified_order(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles rows so that every prefix has the classes in proportion, and each class early."""
    rows = np.random.RandomState(seed).permutation(rows)
    rank, count = _rank_in_class(labels[rows])
    return rows[np.argsort(np.where(rank == 0, 0, (rank + 0.5) / count), kind="stable")]


def split_rows(
    given: dict[str, np.ndarray],
    labels: np.ndarray,
    seed: int,
    fold: int = 0,
    folds: int = 0,
    with_test: bool = True,
) -> dict[str, np.ndarray]:
    """Keeps the splits that are given, and draws the missing ones from the training rows."""
    splits = {name: stratified_order(rows, labels, seed) for name, rows in given.items()}
    train = splits.pop(UNSPLIT) if UNSPLIT in splits else splits["train"]
    share = min(HELD_OUT_SHARE, MOST_HELD_OUT / len(train))
    rank, count = _rank_in_class(labels[train])
    # A class of three or more examples is in every split, and every class stays in training.
    held_out = np.where(count >= 3, np.maximum(np.round(share * count), 1), 0)

    is_test = np.zeros(len(train), bool)
    if folds:
        if "test" in splits:
            raise UserError("it has a test split of its own, so it cannot be cross-validated")
        is_test = (rank + labels[train]) % folds == fold
    elif with_test and "test" not in splits:
        is_test = rank >= count - held_out
    splits.setdefault("test", train[is_test])
    train, held_out = train[~is_test], held_out[~is_test]

    if "valid" not in splits:
        rank, count = _rank_in_class(labels[train])
        is_valid = rank >= np.maximum(count - held_out, 1)
        splits["valid"], train = train[is_valid], train[~is_valid]
    return {**splits, "train": train}


def _rank_in_class(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns how many of its class come before each example, and how many there are in all."""
    counts = np.bincount(labels)
    order = np.argsort(labels, kind="stable")
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[order]]
    return rank, counts[labels]
