"""Seeded, stratified splits. Each function takes and returns row numbers."""

import numpy as np

from abstraction_jax.data.examples import UNSPLIT
from abstraction_jax.errors import UserError

HELD_OUT_SHARE = 0.15  # For validation, and again for test.
MOST_HELD_OUT = 10_000

Rows = dict[str, np.ndarray]  # By split.


def stratified_order(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles rows so that every prefix has the classes in proportion, and each class early."""
    rows = np.random.RandomState(seed).permutation(rows)
    rank, count = _rank_in_class(labels[rows])
    return rows[np.argsort(np.where(rank == 0, 0, (rank + 0.5) / count), kind="stable")]


def split_rows(
    given: Rows,
    labels: np.ndarray,
    seed: int,
    fold: int = 0,
    folds: int = 0,
    with_test: bool = True,
    *,
    groups: np.ndarray | None = None,
    seen: np.ndarray | None = None,
) -> Rows:
    """Keeps the splits that are given, and draws the missing ones from the training rows.

    Rows with equal `groups` stay together. Those that `seen` marks are not drawn for testing, nor
    is the rest of their group.
    """
    if folds and "test" in given:
        raise UserError("it has a test split of its own, so it cannot be cross-validated")
    groups = np.arange(len(labels)) if groups is None else groups
    pool = given[UNSPLIT if UNSPLIT in given else "train"]
    kept = {n: stratified_order(given[n], labels, seed) for n in ("valid", "test") if n in given}

    # One example is drawn for its whole group. It is of the class with the fewest groups, which
    # must not be lost from training.
    copies = np.unique(groups[pool], return_inverse=True)[1]
    by_rarity = np.argsort(_groups_in_class(labels[pool], copies), kind="stable")
    firsts = by_rarity[np.unique(copies[by_rarity], return_index=True)[1]]
    train = stratified_order(np.sort(pool[firsts]), labels, seed)
    untestable = np.isin(groups, groups[kept.get("valid", pool[:0])])
    untestable |= seen is not None and np.isin(groups, groups[seen])
    train = train[np.argsort(~untestable[train], kind="stable")]  # Tests come from the end.
    share = min(HELD_OUT_SHARE, MOST_HELD_OUT / len(train))
    rank, count = _rank_in_class(labels[train])
    # A class of three or more examples is in every split, and every class stays in training.
    held_out = np.where(count >= 3, np.maximum(np.round(share * count), 1), 0)

    is_test = np.zeros(len(train), bool)
    if folds:
        is_test = (rank + labels[train]) % folds == fold
    elif with_test and "test" not in given:
        is_test = rank >= count - held_out
    is_test &= ~untestable[train]
    drawn = {"test": train[is_test]}
    train, held_out = train[~is_test], held_out[~is_test]

    if "valid" not in given:
        rank, count = _rank_in_class(labels[train])
        is_valid = rank >= np.maximum(count - held_out, 1)
        drawn["valid"], train = train[is_valid], train[~is_valid]
    drawn["train"] = train
    leaders = pool[firsts][copies]
    return {name: _with_copies(rows, pool, leaders) for name, rows in drawn.items()} | kept


def folds_of(labels: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Deals each class's groups out to `count` folds, and returns each example's fold.

    A class of one group cannot be left out, and has -1.
    """
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    folds = _rank_in_class(labels[firsts])[0][group_of] % count
    return np.where(has_other_group(labels, group_of), folds, -1)


def has_other_group(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Tells for each example whether its class is still known once its group is left out."""
    return _groups_in_class(labels, groups) > 1


def _groups_in_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns for each example how many groups have an example of its class."""
    group_of = np.unique(groups, return_inverse=True)[1]
    # One number for each pair of a class and a group sorts far faster than the pairs would.
    pairs = np.unique(labels.astype(np.int64) * len(labels) + group_of)
    return np.bincount(pairs // len(labels))[labels]


def _with_copies(drawn: np.ndarray, pool: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Returns the rows of `pool` whose leaders were drawn, in the order of the draw."""
    place = np.full(pool.max() + 1, -1)
    place[drawn] = np.arange(len(drawn))
    follows = place[leaders] >= 0
    return pool[follows][np.argsort(place[leaders[follows]], kind="stable")]


def _rank_in_class(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns how many of its class come before each example, and how many there are in all."""
    counts = np.bincount(labels)
    order = np.argsort(labels, kind="stable")
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[order]]
    return rank, counts[labels]
