"""Which examples of a split the networks of a group get right."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models.stack import Params
from abstraction_jax.training.batches import EXAMPLES_AT_ONCE, Source
from abstraction_jax.training.method import Method


@functools.partial(jax.jit, static_argnames="method")
def correct(method: Method, params: Params, source: Source) -> Array:
    """Returns (members, examples) booleans, for parameters with a leading axis of members."""
    size = min(EXAMPLES_AT_ONCE, len(source))

    def chunk(start: Array) -> Array:
        batch = source.batch(start + jnp.arange(size))
        logits = jax.vmap(method.logits, in_axes=(0, None))(params, batch.inputs)
        return jnp.argmax(logits, axis=-1) == batch.labels

    chunks = jax.lax.map(chunk, jnp.arange(0, len(source), size))
    # The last chunk repeats the last example to fill up, and those repeats are cut off here.
    return jnp.moveaxis(chunks, 1, 0).reshape(chunks.shape[1], -1)[:, : len(source)]
