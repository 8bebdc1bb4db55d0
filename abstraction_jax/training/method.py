"""What the training loop needs to know of a way to learn, and the paper's way."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import optax
from jax import Array

from abstraction_jax.models import stack
from abstraction_jax.models.dense import DenseColumn, Inputs
from abstraction_jax.models.stack import Params
from abstraction_jax.training import cost
from abstraction_jax.training.batches import Batch
from abstraction_jax.training.recipe import Recipe

Constants = Any  # A tree of arrays that a method reads and that is never differentiated.


@dataclasses.dataclass(frozen=True)
class Method:
    """Pure functions of one network. The loop maps them over repetitions.

    Attributes:
        init: (key, inputs) -> params.
        objective: (params, constants, batch, key) -> (the cost to minimise, the loss to report).
        optimizer: (constants, epochs done) -> that epoch's update rule.
        logits: (params, inputs) -> logits, for evaluation.
    """

    init: Callable[[Array, Inputs], Params]
    objective: Callable[[Params, Constants, Batch, Array], tuple[Array, Array]]
    optimizer: Callable[[Constants, Array], optax.GradientTransformation]
    logits: Callable[[Params, Inputs], Array]


class Coefficients(NamedTuple):
    """A recipe's real numbers. They are arguments, so a search over them compiles once."""

    learning_rate: float
    rate_decay: float
    momentum: float
    sparsity: float
    weight_decay: float


def supervised(network: DenseColumn, recipe: Recipe) -> tuple[Method, Coefficients]:
    """Returns the paper's method for a column, and the constants to run it with."""
    coefficients = Coefficients(*(float(getattr(recipe, name)) for name in Coefficients._fields))
    return _supervised(network, "momentum" if recipe.momentum else recipe.optimizer), coefficients


@functools.cache  # Equal methods must be one object for `jax.jit` to reuse their code.
def _supervised(network: DenseColumn, update_rule: str) -> Method:
    def init(key: Array, inputs: Inputs) -> Params:
        return dict(network.init(key, inputs)["params"])

    def objective(
        params: Params, weights: Coefficients, batch: Batch, _key: Array
    ) -> tuple[Array, Array]:
        hidden, logits = stack.apply(network, params, batch.inputs)
        loss = cost.negative_log_likelihood(logits, batch.labels)
        sparsity = weights.sparsity * sum(map(cost.sparsity, hidden.values()))
        return loss + sparsity + weights.weight_decay * cost.squared_weights(params), loss

    def optimizer(numbers: Coefficients, epoch: Array) -> optax.GradientTransformation:
        rate = numbers.learning_rate * numbers.rate_decay**epoch
        if update_rule == "adam":
            return optax.adam(rate)
        return optax.sgd(rate, numbers.momentum if update_rule == "momentum" else None)

    def logits(params: Params, inputs: Inputs) -> Array:
        return stack.apply(network, params, inputs).logits

    return Method(init, objective, optimizer, logits)
