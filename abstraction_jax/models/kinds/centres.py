"""Placing the centres of radial units among examples, and choosing their common width.

Points and centres are rows. Distances between many points are computed a chunk at a time.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.models.layers import row_products

_ROWS_AT_ONCE = 256
_LLOYD_ROUNDS = 20
_COMPETITIVE_PASSES = 3
_FIRST_COMPETITIVE_RATE = 0.2


def squared_distances(centres: Array, points: Array) -> Array:
    """Returns (centres, points)."""
    # Far from the origin, |c|^2 - 2 c.x + |x|^2 would lose its digits.
    origin = jax.lax.stop_gradient(centres.mean(axis=0))
    centres, points = centres - origin, points - origin
    lengths = jnp.sum(centres**2, axis=1)[:, None] + jnp.sum(points**2, axis=1)
    return jnp.maximum(lengths - 2 * row_products(centres, points), 0)


def at_random(key: Array, points: Array, count: int) -> Array:
    """Draws examples. Equal ones are drawn only when the distinct ones have run out."""
    points = jax.random.permutation(key, points)
    order = jnp.argsort(_is_repeat(points), stable=True)
    return points[order[np.arange(count) % len(points)]]


def by_k_means(key: Array, points: Array, count: int) -> Array:
    return lloyd(at_random(key, points, count), points)


def lloyd(centres: Array, points: Array, rounds: int = _LLOYD_ROUNDS) -> Array:
    """Moves each centre to the mean of its points, or if it has none, to an outlying point."""
    repeats = _is_repeat(points)

    def improve(_: Array, centres: Array) -> Array:
        def nearest(point: Array) -> tuple[Array, Array]:
            distances = squared_distances(centres, point[None])[:, 0]
            return distances.argmin(), distances.min()

        owners, gaps = jax.lax.map(nearest, points, batch_size=_ROWS_AT_ONCE)
        sizes = jnp.bincount(owners, length=len(centres))
        means = jax.ops.segment_sum(points, owners, len(centres)) / jnp.maximum(sizes, 1)[:, None]
        farthest = jnp.argsort(jnp.where(repeats, 1, -gaps))
        spares = points[farthest[(jnp.cumsum(sizes == 0) - 1) % len(points)]]
        return jnp.where(sizes[:, None] > 0, means, spares)

    return jax.lax.fori_loop(0, rounds, improve, centres)


def by_competition(key: Array, points: Array, count: int) -> Array:
    start_key, order_key = jax.random.split(key)
    order = jnp.tile(jax.random.permutation(order_key, len(points)), _COMPETITIVE_PASSES)
    rates = jnp.linspace(_FIRST_COMPETITIVE_RATE, 0, len(order), endpoint=False)
    return compete(at_random(start_key, points, count), points, order, rates)


def compete(centres: Array, points: Array, order: Array, rates: Array) -> Array:
    """Presents one point at a time, and moves only the nearest centre part of the way to it."""

    def show(step: Array, centres: Array) -> Array:
        point = points[order[step]]
        winner = jnp.sum((centres - point) ** 2, axis=1).argmin()
        return centres.at[winner].add(rates[step] * (point - centres[winner]))

    return jax.lax.fori_loop(0, len(order), show, centres)


def common_width(centres: Array, rule: str) -> Array:
    """Returns the mean distance to the nearest other centre, or the largest over sqrt(2 M)."""

    def extremes(centre: Array) -> tuple[Array, Array]:
        distances = jnp.linalg.norm(centres - centre, axis=1)  # Exactly 0 for a duplicate.
        return distances.min(where=distances > 0, initial=jnp.inf), distances.max()

    # Each pair of centres needs a whole row of differences in memory, so the chunks are small.
    nearest, farthest = jax.lax.map(extremes, centres, batch_size=8)
    width = nearest.mean() if rule == "neighbour" else farthest.max() / np.sqrt(2 * len(centres))
    return jnp.where(farthest.max() > 0, width, 1.0)  # Any width serves if all centres coincide.


def _is_repeat(points: Array) -> Array:
    """Marks each row that equals an earlier one, by a hash of its bits."""
    bits = jax.lax.bitcast_convert_type(points, jnp.uint32)
    odd = np.random.RandomState(0).randint(2**31, size=points.shape[1], dtype=np.uint32) * 2 + 1
    # Round numbers end in zero bits, which a product would keep. So the high half is folded in.
    hashes = jnp.sum((bits ^ (bits >> 16)) * odd, axis=1, dtype=jnp.uint32)
    order = jnp.argsort(hashes, stable=True)
    repeats = hashes[order[1:]] == hashes[order[:-1]]
    return jnp.zeros(len(points), bool).at[order[1:]].set(repeats)
