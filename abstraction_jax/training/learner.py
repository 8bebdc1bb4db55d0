"""What the training loop needs to know of a way to learn, and the paper's way."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from abstraction_jax.models import network as networks
from abstraction_jax.models.network import Network, Params
from abstraction_jax.training import cost, regularisers
from abstraction_jax.training.batches import Batch, Source
from abstraction_jax.training.recipe import Recipe


class Constants(NamedTuple):
    """What a method reads and never differentiates. As arguments, new values need no compiling."""

    learning_rate: float
    rate_decay: float
    momentum: float
    sparsity: float
    weight_decay: float
    dropout: float
    prune_below: float
    past: Any = None  # What a method keeps of earlier tasks: any tree of arrays.

    @classmethod
    def of(cls, recipe: Recipe, past: Any = None) -> "Constants":
        numbers = {name: float(getattr(recipe, name)) for name in cls._fields[:-1]}
        return cls(**numbers, past=past)


@dataclasses.dataclass(frozen=True)
class Learner:
    """Pure functions of one network. The loop maps them over repetitions.

    Attributes:
        init: (key, the training set) -> params.
        objective: (params, constants, batch, key) -> (the cost to minimise, the loss to report).
        optimizer: (constants, epochs done) -> that epoch's update rule.
        evaluate: (params, batch) -> for each example, whether it is wrong, and its loss.
        keep: (params, constants) -> the params to validate and perhaps keep. It is elementwise.
    """

    init: Callable[[Array, Source], Params]
    objective: Callable[[Params, Constants, Batch, Array], tuple[Array, Array]]
    optimizer: Callable[[Constants, Array], optax.GradientTransformation]
    evaluate: Callable[[Params, Batch], tuple[Array, Array]]
    keep: Callable[[Params, Constants], Params] = lambda params, _: params

    def plus(self, term: Callable[[Params, Any, Batch], Array]) -> "Learner":
        """Returns this method with a term of (params, constants.past, batch) added to its cost."""

        def objective(
            params: Params, constants: Constants, batch: Batch, key: Array
        ) -> tuple[Array, Array]:
            total, loss = self.objective(params, constants, batch, key)
            return total + term(params, constants.past, batch), loss

        return dataclasses.replace(self, objective=objective)


class Switches(NamedTuple):
    """The parts of a recipe that decide which code a method has."""

    update_rule: str
    sparsity: bool
    average_sparsity: bool
    dropout: bool
    prune: bool

    @classmethod
    def of(cls, recipe: Recipe) -> "Switches":
        rule = "momentum" if recipe.momentum else recipe.optimizer
        sparsity = bool(recipe.sparsity), recipe.average_sparsity
        return cls(rule, *sparsity, bool(recipe.dropout), bool(recipe.prune_below))


@functools.cache  # Equal methods must be one object for `jax.jit` to reuse their code.
def supervised(network: Network, switches: Switches) -> Learner:
    """Returns the paper's method for a column, with the regularisers that are switched on."""
    bag = network.arch["bagging"]

    def init(key: Array, train: Source) -> Params:
        sample = train.batch(jnp.arange(min(network.EXAMPLES_TO_INITIALISE, len(train))))
        return networks.initialise(network, key, sample.inputs)

    def objective(
        params: Params, weights: Constants, batch: Batch, key: Array
    ) -> tuple[Array, Array]:
        def one(params: Params, counts: Array | None, key: Array) -> tuple[Array, Array]:
            thin: networks.Thinning = networks.unthinned
            if switches.dropout:
                thin = regularisers.dropout(key, weights.dropout)
            hidden, scores = networks.apply_one(network, params, batch.inputs, thin)
            total = loss = cost.mean_loss(network, scores, batch.labels, counts)
            if switches.sparsity:
                over_units = jnp.mean if switches.average_sparsity else jnp.sum
                layers = (over_units(cost.sparsity(units)) for units in hidden.values())
                total += weights.sparsity * sum(layers)
            return total + weights.weight_decay * cost.squared_weights(params), loss / bag

        keys = key if bag == 1 else jax.random.split(key, bag)
        return networks.summed_over_bag(network, one, params, batch.counts, keys)

    def optimizer(numbers: Constants, epoch: Array) -> optax.GradientTransformation:
        rate = numbers.learning_rate * numbers.rate_decay**epoch
        if switches.update_rule == "adam":
            return optax.adam(rate)
        return optax.sgd(rate, numbers.momentum if switches.update_rule == "momentum" else None)

    def evaluate(params: Params, batch: Batch) -> tuple[Array, Array]:
        logits = networks.apply(network, params, batch.inputs).logits
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
        return jnp.argmax(logits, axis=-1) != batch.labels, losses

    def keep(params: Params, numbers: Constants) -> Params:
        return regularisers.pruned(params, numbers.prune_below) if switches.prune else params

    return Learner(init, objective, optimizer, evaluate, keep)
