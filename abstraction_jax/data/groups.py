"""Finds the examples that must stay on one side of every split: copies, and the user's groups.

A *near copy* is a frame of a burst, or an example that was scaled or compressed again. It is known
by lying much nearer to its like than the data set's other examples lie to each other.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from abstraction_jax.data import kinds
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.pixels import short_digest

# Distances are one less the cosine.
_NEAR = 0.2  # A copy is nearer than this part of the usual distance between similar examples.
_NEIGHBOURS = 32
_ACROSS_CLASSES = 4  # Copies seldom have different labels, so those must be this much nearer.
_SAME = 0.003  # Examples this near are copies, even if their whole class looks alike.
_SAME_BESIDE_OTHER_CLASSES = 0.02  # That limit shrinks if other classes are near too.
_COMPARED_AT_ONCE = 2048
_MOST_SEARCHED = 200_000  # Beyond this, only exact copies are found.
_DIVISIONS = 3  # A larger set is divided in so many ways, since each way parts a few copies.

Pairs = np.ndarray  # (2, pairs) row numbers


def find(
    card: TaskCard,
    hashes: np.ndarray,
    signatures: np.ndarray,
    labels: np.ndarray,
    named_groups: np.ndarray,
) -> np.ndarray:
    """Returns a number for each example, which its copies and the rest of its group share."""
    kind = kinds.of(card)
    is_distinctive = kind.distinctive(card, signatures)
    pairs = [_equal(hashes, is_distinctive), _equal(named_groups, named_groups != 0)]
    # Sorting by hash keeps the result from depending on the order of the examples.
    rows = np.flatnonzero(is_distinctive)
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    points = kind.comparable(signatures[rows if len(rows) <= _MOST_SEARCHED else rows[:0]])
    while points.size:
        pairs.append(rows[_near(points, labels[rows], kind.FARTHEST_COPY)])
        firsts = np.sort(np.unique(_connected(pairs, len(labels))[rows], return_index=True)[1])
        if 2 * len(firsts) > len(rows):
            break
        # In a long clip all of a frame's neighbours are copies, so one search finds only pieces.
        rows, points = rows[firsts], points[firsts]
    return _connected(pairs, len(labels))


def named_in(examples: Examples) -> np.ndarray:
    """Returns a hash of the group that the user named for each example, or 0."""
    if examples.groups is None:
        return np.zeros(len(examples), np.uint64)
    return np.frombuffer(b"".join(short_digest(name.encode()) for name in examples.groups), "<u8")


def _connected(pairs: list[Pairs], count: int) -> np.ndarray:
    first, second = np.concatenate(pairs, axis=1)
    graph = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def _equal(keys: np.ndarray, among: np.ndarray) -> Pairs:
    """Pairs each row that `among` marks with the first such row that has its key."""
    rows = np.flatnonzero(among)
    _, firsts, places = np.unique(keys[rows], return_index=True, return_inverse=True)
    return np.stack([rows, rows[firsts][places]])


def _near(points: np.ndarray, labels: np.ndarray, farthest: float) -> Pairs:
    """Pairs near copies, given a vector for each of some examples that are all different."""
    points = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    random, found = np.random.default_rng(0), [np.empty((2, 0), int)]
    for _ in range(_DIVISIONS if len(points) > _COMPARED_AT_ONCE else len(points) > 1):
        for rows in _neighbourhoods(points, np.arange(len(points)), random):
            found.append(rows[_near_within(points[rows], labels[rows], farthest)])
    return np.concatenate(found, axis=1)


def _neighbourhoods(
    points: np.ndarray, rows: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halves the rows along random directions, until few enough are left to compare them all."""
    if len(rows) <= _COMPARED_AT_ONCE:
        yield rows
        return
    start, end = points[random.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(points[rows] @ (end - start))], 2):
        yield from _neighbourhoods(points, half, random)


def _near_within(points: np.ndarray, labels: np.ndarray, farthest: float) -> Pairs:
    distances = (1 - points @ points.T).clip(0)
    same_class = labels[:, None] == labels
    to_other_class = np.where(same_class, 2, distances).min(axis=1)
    rank = min(_NEIGHBOURS, len(points) - 1)
    to_neighbour = np.partition(distances, rank, axis=1)[:, rank]
    within_class = distances[np.triu(same_class, 1)]
    usual = np.minimum(to_neighbour, np.quantile(within_class, 0.75) if len(within_class) else 0)
    limits = np.maximum(
        np.minimum(_NEAR * usual, farthest),
        np.minimum(_SAME_BESIDE_OTHER_CLASSES * to_other_class, _SAME),
    )
    distances = np.where(same_class, distances, _ACROSS_CLASSES * distances)
    return np.stack(np.nonzero(np.triu(distances < np.minimum.outer(limits, limits), 1)))
