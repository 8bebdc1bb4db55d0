"""Random proposals for the shapes that figures are made of, each written for one candidate."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from abstraction_jax.stimulus import geometry

IMAGE_SIZE = 32
MARGIN = 1.0
MIN_LENGTH = 13.0
CLEARANCE = 4.0
CORNER_DEGREES = (20.0, 160.0)
CROSSING_FRACTIONS = (0.2, 0.8)
PAIR_RADIUS = 30.0  # The middles of two unrelated segments are at most this far apart.
NUMBERS_PER_CANDIDATE = 9

# Each limit is tightened by this much, so that it still holds after rounding to float32.
_SLACK = 1e-3
_ROOM = IMAGE_SIZE - 2 * (MARGIN + _SLACK)

Proposal = tuple[Array, Array]  # Segments (n, 2, 2), and whether they meet every rule.


class Limits(NamedTuple):
    """The ranges that the paper leaves open. `Style` describes them."""

    max_length: float
    pair_reach: float
    equal_lengths: bool = False
    place_to_fit: bool = False


class Parts(NamedTuple):
    """What a shape is built from."""

    a: Array  # Two arms, as vectors.
    b: Array
    spare: Array  # Two more uniform numbers.
    limits: Limits


@dataclasses.dataclass(frozen=True)
class Shape:
    """A kind of shape, built from two arms with random lengths, direction and opening.

    Attributes:
        build: makes the segments.
        most_room: a bound on the area, in square pixels, of the positions where it fits the frame.
            The closer the bound, the fewer candidates are wasted.
        degrees: the range of the opening between the arms.
    """

    build: Callable[[Parts], Proposal]
    most_room: float
    degrees: tuple[float, float] = CORNER_DEGREES


def _segment(parts: Parts) -> Proposal:
    return jnp.array([[jnp.zeros(2), parts.a]]), jnp.array(True)


def _angle(parts: Parts) -> Proposal:
    # A free end is at least 13 sin 20 = 4.4 px from the other arm, so the clearance rule holds.
    corner = jnp.zeros(2)
    return jnp.array([[corner, parts.a], [corner, parts.b]]), jnp.array(True)


def _triangle(parts: Parts) -> Proposal:
    # As for an angle, the rules on length and opening imply the clearance rule.
    a, b = parts.a, parts.b
    corner, side = jnp.zeros(2), b - a
    sharpest = jnp.maximum(geometry.cosine(-a, side), geometry.cosine(b, side))
    wide_enough = sharpest <= math.cos(math.radians(CORNER_DEGREES[0])) - _SLACK / 100
    long_enough = geometry.dot(side, side) >= (MIN_LENGTH + _SLACK) ** 2
    return jnp.array([[corner, a], [corner, b], [a, b]]), wide_enough & long_enough


def _crossing(parts: Parts) -> Proposal:
    pair = _pair(parts, _between(parts.spare[1], *CROSSING_FRACTIONS))
    return pair, geometry.ends_keep_clear(pair[0], pair[1], CLEARANCE + _SLACK)


def _unrelated_pair(parts: Parts) -> Proposal:
    # The square root makes the offset between the two middles uniform within a disc.
    offset = geometry.ray(PAIR_RADIUS * jnp.sqrt(parts.spare[0]), 2 * jnp.pi * parts.spare[1])
    first = jnp.array([-parts.a / 2, parts.a / 2])
    second = jnp.array([offset - parts.b / 2, offset + parts.b / 2])
    return jnp.array([first, second]), keeps_clear(first[None], second)


def _near_miss(parts: Parts) -> Proposal:
    # The second segment points at the first, and stops short of it.
    pair = _pair(parts, _between(parts.spare[1], -parts.limits.pair_reach, 0))
    return pair, geometry.ends_keep_clear(pair[0], pair[1], CLEARANCE + _SLACK)


def _pair(parts: Parts, t: Array) -> Array:
    """Returns two segments whose lines meet within the first, at fraction `t` of the second."""
    s = _between(parts.spare[0], *CROSSING_FRACTIONS)
    return jnp.array([[-s * parts.a, (1 - s) * parts.a], [-t * parts.b, (1 - t) * parts.b]])


SEGMENT = Shape(_segment, most_room=510)
ANGLE = Shape(_angle, most_room=440)
BLUNT_ANGLE = Shape(_angle, most_room=255, degrees=(100.0, 160.0))
SHARP_ANGLE = Shape(_angle, most_room=440, degrees=(20.0, 80.0))
TRIANGLE = Shape(_triangle, most_room=320)
CROSSING = Shape(_crossing, most_room=460)
UNRELATED_PAIR = Shape(_unrelated_pair, most_room=510, degrees=(0.0, 360.0))
NEAR_MISS = Shape(_near_miss, most_room=300)


def propose(shape: Shape, uniform: Array, limits: Limits) -> Proposal:
    """Makes one candidate from `NUMBERS_PER_CANDIDATE` uniform numbers, and places it.

    With `place_to_fit`, every shape that can fit the frame is kept, at one of the positions where
    it does. Without it, a shape is kept in proportion to the area of those positions. That equals
    dropping it anywhere and rejecting it if it leaves the frame, and wastes fewer candidates.
    """
    lengths = _between(uniform[:2], MIN_LENGTH, limits.max_length)
    lengths = jnp.where(limits.equal_lengths, lengths[0], lengths)
    direction = 2 * jnp.pi * uniform[2]
    opening = jnp.radians(_between(uniform[3], *shape.degrees))
    a, b = geometry.ray(lengths[0], direction), geometry.ray(lengths[1], direction + opening)
    segments, valid = shape.build(Parts(a, b, uniform[4:6], limits))

    points = list(segments.reshape(-1, 2))
    low, high = functools.reduce(jnp.minimum, points), functools.reduce(jnp.maximum, points)
    room = jnp.maximum(_ROOM - (high - low), 0)
    kept = jnp.where(limits.place_to_fit, 0, uniform[6] * shape.most_room) < room[0] * room[1]
    return segments - low + MARGIN + _SLACK + uniform[7:9] * room, valid & kept


def keeps_clear(figure: Array, line: Array) -> Array:
    """Tells whether a further segment crosses nothing in a figure and keeps its distance."""
    clear = [
        geometry.ends_keep_clear(segment, line, CLEARANCE + _SLACK)
        & ~geometry.intersect(segment, line)
        for segment in figure
    ]
    return functools.reduce(jnp.logical_and, clear)


def _between(uniform: Array, low: float, high: float) -> Array:
    return low + _SLACK + uniform * (high - low - 2 * _SLACK)
