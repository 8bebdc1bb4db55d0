"""A user's own task: a function proposes figures, and those that meet the paper's rules are kept.

The function takes a random key and a class, 0 or 1. It returns segments (n, 2, 2) as end points
(x, y) in pixels, and may return with them whether the figure is fit to keep.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax.errors import UserError
from abstraction_jax.stimulus import geometry
from abstraction_jax.stimulus.shapes import CLEARANCE, IMAGE_SIZE, MARGIN, MIN_LENGTH
from abstraction_jax.variants import registry

Proposer = Callable[[Array, int], Any]

MOST_SEGMENTS = 16

_JOINED = 0.01  # An end that is this near a segment, in pixels, forms a corner or a junction.
# A task is refused if it keeps fewer than about one in 10,000 of its first candidates.
_CANDIDATES_TO_JUDGE_BY = 2**18
_FEWEST_KEPT = 26


def sample(propose: Proposer, label: int, key: Array, chunk: int) -> Iterator[np.ndarray]:
    """As `figures.sample`. Gives up, and says why, if hardly any candidate is kept."""
    kept, broken = 0, collections.Counter[str]()
    for first in itertools.count(0, chunk):
        with registry.blaming():
            segments, rules = jax.device_get(_candidates(propose, label, key, first, chunk))
        valid = np.logical_and.reduce(list(rules.values()))
        kept, proposed = kept + int(valid.sum()), first + chunk
        broken.update({rule: int((~met).sum()) for rule, met in rules.items()})
        if proposed >= _CANDIDATES_TO_JUDGE_BY and kept < _FEWEST_KEPT:
            rule, count = broken.most_common(1)[0]
            raise UserError(
                f"Of {proposed:,} figures that {name_of(propose)} proposed for class {label}, "
                f"only {kept} could be kept. In {count / proposed:.0%} of them, {rule}."
            )
        yield segments[valid]


@functools.cache
def segments_of(propose: Proposer) -> int:
    """Returns the most segments in a figure of either class. It opens no device."""
    trace = (lambda label=label: _proposed(propose, label, jax.random.key(0)) for label in (0, 1))
    return max(jax.eval_shape(each)[0].shape[0] for each in trace)


def try_out(name: str) -> None:
    with registry.blaming(name):
        segments_of(registry.lookup(name))


def name_of(propose: Proposer) -> str:
    return getattr(propose, "__name__", "task")


@functools.partial(jax.jit, static_argnames=("propose", "label", "count"))
def _candidates(
    propose: Proposer, label: int, key: Array, first: int, count: int
) -> tuple[Array, dict[str, Array]]:
    def one(index: Array) -> tuple[Array, dict[str, Array]]:
        segments, is_fit = _proposed(propose, label, jax.random.fold_in(key, index))
        return segments, _rules(segments) | {"its own condition fails": is_fit}

    return jax.vmap(one)(jnp.uint32(first) + jnp.arange(count, dtype=jnp.uint32))


def _proposed(propose: Proposer, label: int, key: Array) -> tuple[Array, Array]:
    answer = propose(key, label)
    has_condition = isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[1]) == 0
    figure, is_fit = answer if has_condition else (answer, True)
    segments = jnp.asarray(() if figure is None else figure, jnp.float32)
    if segments.shape[1:] != (2, 2) or not 0 < len(segments) <= MOST_SEGMENTS:
        raise UserError(
            f"The task {name_of(propose)} must return 1 to {MOST_SEGMENTS} segments, as an array "
            f"of shape (segments, 2, 2), but for class {label} the shape is {segments.shape}."
        )
    return segments, jnp.asarray(is_fit, bool)


def _rules(segments: Array) -> dict[str, Array]:
    """Tells whether a figure meets each of the paper's rules. The keys describe the faults."""
    inside = (segments >= MARGIN) & (segments <= IMAGE_SIZE - MARGIN)
    lengths = jnp.linalg.norm(segments[:, 1] - segments[:, 0], axis=1)
    to_each = jax.vmap(geometry.squared_distance, in_axes=(None, 0))
    gaps = jnp.sqrt(jax.vmap(to_each, in_axes=(0, None))(segments.reshape(-1, 2), segments))
    clear = (gaps < _JOINED) | (gaps >= CLEARANCE)
    return {
        f"an end lies outside {MARGIN:g} to {IMAGE_SIZE - MARGIN:g} px": inside.all(),
        f"a segment is shorter than {MIN_LENGTH:g} px": (lengths >= MIN_LENGTH - _JOINED).all(),
        f"an end is within {CLEARANCE:g} px of another segment, and not on it": clear.all(),
    }
