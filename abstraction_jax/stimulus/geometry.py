"""Plane geometry for one figure. A point is (x, y) and a segment is its two end points."""

import jax.numpy as jnp
from jax import Array


def ray(length: Array, radians: Array) -> Array:
    """Returns the vector with a given length and direction."""
    return length * jnp.stack([jnp.cos(radians), jnp.sin(radians)])


# Written out, because XLA fuses these products but not a reduction over two elements.
def dot(u: Array, v: Array) -> Array:
    return u[0] * v[0] + u[1] * v[1]


def cross(u: Array, v: Array) -> Array:
    return u[0] * v[1] - u[1] * v[0]


def cosine(u: Array, v: Array) -> Array:
    """Returns the cosine of the angle between two vectors."""
    return dot(u, v) / jnp.sqrt(dot(u, u) * dot(v, v))


def squared_distance(point: Array, segment: Array) -> Array:
    """Returns the squared distance from a point to the nearest point of a segment."""
    direction, offset = segment[1] - segment[0], point - segment[0]
    along = jnp.clip(dot(offset, direction) / dot(direction, direction), 0, 1)
    gap = offset - along * direction
    return dot(gap, gap)


def ends_keep_clear(a: Array, b: Array, clearance: float) -> Array:
    """Tells whether each end of either segment is at least `clearance` from the other segment."""
    nearest = jnp.minimum(
        jnp.minimum(squared_distance(a[0], b), squared_distance(a[1], b)),
        jnp.minimum(squared_distance(b[0], a), squared_distance(b[1], a)),
    )
    return nearest >= clearance**2


def intersect(a: Array, b: Array) -> Array:
    """Tells whether two segments cross."""

    def straddles(line: Array, other: Array) -> Array:
        direction = line[1] - line[0]
        return cross(direction, other[0] - line[0]) * cross(direction, other[1] - line[0]) < 0

    return straddles(a, b) & straddles(b, a)
