"""Elastic weight consolidation (Kirkpatrick et al., 2017): fine-tuning with the penalty

    strength / 2 * sum_i F_i (w_i - old w_i)^2,

where F_i is the Fisher information of weight i, summed over the earlier tasks. With SGD,
strength * F_i is at most 1 / rate: with more, a step would overshoot the old weight and diverge.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from abstraction_jax.data.dataset import Split
from abstraction_jax.models.network import Inputs, Params, apply, trunk
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.training.baselines.finetuning import FineTuning
from abstraction_jax.training.batches import Batch, FrozenColumn, frozen
from abstraction_jax.training.objective import Learner

FISHER_EXAMPLES = 4096


class Penalty(NamedTuple):
    importance: Params  # strength * F
    old: Params


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Consolidation(FineTuning):
    """`old_tasks` has each earlier task's column as it was when learned, and its training set."""

    old_tasks: Sequence[tuple[TrainedColumn, Split]]
    strength: float

    @property
    def learner(self) -> Learner:
        return _with_penalty(super().learner)

    def _past(self) -> Penalty:
        most = 1 / self.recipe.learning_rate if self.recipe.optimizer == "sgd" else np.inf
        each = [fisher(column, split) for column, split in self.old_tasks]
        importance = jax.tree.map(lambda *f: np.minimum(self.strength * sum(f), most), *each)
        return Penalty(importance, self._inherited())


@functools.cache
def _with_penalty(learner: Learner) -> Learner:
    def term(params: Params, penalty: Penalty, _: Batch) -> Array:
        terms = jax.tree.map(lambda w, k, old: k * (w - old) ** 2, trunk(params), *penalty)
        return jnp.asarray(optax.tree.sum(terms) / 2)

    return learner.plus(term)


def fisher(column: TrainedColumn, split: Split, at_once: int = 16) -> Params:
    """Returns the mean over examples of each hidden parameter's squared gradient.

    Each example's gradient is squared by itself: in a batch's gradient they would cancel.
    """
    count = min(len(split.labels), FISHER_EXAMPLES)
    rows = np.arange(count + -count % at_once).reshape(-1, at_once)
    weights = np.float32(rows < count) / count
    examples = split.inputs[rows % count], split.labels[rows % count]
    return dict(jax.device_get(_squared_gradients(*frozen([column]), examples, weights)))


@jax.jit
def _squared_gradients(
    column: FrozenColumn, examples: tuple[Array, Array], weights: Array
) -> Params:
    def loss(hidden: Params, example: Array, label: Array) -> Array:
        inputs = Inputs(column.preprocessing(example[None]), {})
        logits = apply(column.network, column.params | hidden, inputs).logits[0]
        return optax.softmax_cross_entropy_with_integer_labels(logits, label)

    def add(total: Params, chunk: Any) -> tuple[Params, None]:
        some, weights = chunk
        gradients = jax.vmap(jax.grad(loss), in_axes=(None, 0, 0))(trunk(column.params), *some)
        squares = jax.tree.map(lambda g: jnp.einsum("n,n...", weights, g**2), gradients)
        return optax.tree.add(total, squares), None

    return jax.lax.scan(add, optax.tree.zeros_like(trunk(column.params)), (examples, weights))[0]
