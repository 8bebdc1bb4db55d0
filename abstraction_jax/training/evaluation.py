"""Scores a group's networks on a whole split."""

import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models.model import EXAMPLES_AT_ONCE
from abstraction_jax.models.network import Params
from abstraction_jax.training.batches import Source
from abstraction_jax.training.learner import Learner


def wrong_and_loss(method: Learner, params: Params, source: Source) -> tuple[Array, Array]:
    """Returns each member's number of errors and mean loss."""
    size = min(EXAMPLES_AT_ONCE, len(source))

    def chunk(start: Array) -> tuple[Array, Array]:
        rows = start + jnp.arange(size)
        batch, counts = source.batch(rows), rows < len(source)  # The last chunk may run over.

        def member(params: Params) -> tuple[Array, Array]:
            wrong, losses = method.evaluate(params, batch)
            return jnp.sum(wrong & counts), jnp.sum(losses, where=counts)

        return jax.vmap(member)(params)

    wrong, loss = jax.lax.map(chunk, jnp.arange(0, len(source), size))
    return wrong.sum(axis=0), loss.sum(axis=0) / len(source)
