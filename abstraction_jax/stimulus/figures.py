"""Rejection sampling of figures. The device proposes and tests them, and the host picks."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.stimulus import shapes

# One random key serves a block of this many candidates. A key for each would double the time.
BLOCK = 1024


@dataclasses.dataclass(frozen=True)
class Figure:
    """What one class of a task shows: a shape, and perhaps a segment that crosses nothing."""

    shape: shapes.Shape
    extra_line: bool = False


def sample(figure: Figure, key: Array, limits: shapes.Limits, chunk: int) -> Iterator[np.ndarray]:
    """Yields an endless sequence of figures, in arrays (n, segments, 2, 2) of varying length.

    Candidate i depends on `key` and i alone, so `chunk`, a multiple of `BLOCK`, changes nothing.
    """
    bodies = _accepted(figure.shape, jax.random.fold_in(key, 0), limits, chunk)
    if not figure.extra_line:
        yield from bodies
        return
    lines = _accepted(shapes.SEGMENT, jax.random.fold_in(key, 1), limits, chunk)
    for body, line in zip(in_chunks(bodies, chunk), in_chunks(lines, chunk), strict=True):
        # A clash rejects both. Redrawing only the line would favour shapes that leave little room.
        clear = np.flatnonzero(_keep_clear(body, line[:, 0]))
        yield np.concatenate([body[clear], line[clear]], axis=1)


def in_chunks(arrays: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Regroups a stream of arrays into arrays of exactly `size` rows, to compile kernels once."""
    waiting: list[np.ndarray] = []
    rows = 0
    for array in arrays:
        waiting.append(array)
        rows += len(array)
        if rows >= size:
            whole, rows = divmod(rows, size)
            *full, rest = np.split(np.concatenate(waiting), size * np.arange(1, whole + 1))
            waiting = [rest]
            yield from full


def _accepted(
    shape: shapes.Shape, key: Array, limits: shapes.Limits, chunk: int
) -> Iterator[np.ndarray]:
    for first in itertools.count(0, chunk // BLOCK):
        segments, valid = _propose(shape, key, limits, first + np.arange(chunk // BLOCK))
        yield np.asarray(segments)[np.flatnonzero(valid)]


@functools.partial(jax.jit, static_argnames="shape")
def _propose(
    shape: shapes.Shape, key: Array, limits: shapes.Limits, blocks: Array
) -> shapes.Proposal:
    def numbers(block: Array) -> Array:
        # Random bits are the main cost, and 16 of them place a point to 0.0005 px.
        words = jax.random.bits(
            jax.random.fold_in(key, block), (shapes.NUMBERS_PER_CANDIDATE, BLOCK // 2)
        )
        return (jnp.concatenate([words >> 16, words & 0xFFFF], axis=1) + 0.5) / 2**16

    uniform = jax.vmap(numbers, out_axes=1)(blocks).reshape(shapes.NUMBERS_PER_CANDIDATE, -1)
    return jax.vmap(lambda row: shapes.propose(shape, row, limits), in_axes=1)(uniform)


_keep_clear = jax.jit(jax.vmap(shapes.keeps_clear))
