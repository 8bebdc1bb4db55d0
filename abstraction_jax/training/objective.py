"""What the training loop needs to know of a way to learn, and the paper's way."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from abstraction_jax.models import network as networks
from abstraction_jax.models.network import Network, Params, layer_name
from abstraction_jax.training import optimizers, regularisers
from abstraction_jax.training.batches import Batch, Source

TARGET_ACTIVATION = 0.05
# A ReLU's mean can be 0 or above 1, where the divergence is not defined.
ACTIVATION_LIMITS = (0.001, 0.999)


class Constants(NamedTuple):
    """What a learner reads and never differentiates."""

    numbers: dict[str, float]  # The recipe's real-valued settings.
    past: Any = None  # Any tree of arrays that a learner keeps from earlier tasks.
    # Where layers are padded: by depth, whether each unit is one of the network's own.
    real_units: Mapping[int, Array] = {}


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
    keep: Callable[[Params, Constants], Params]

    def plus(self, term: Callable[[Params, Any, Batch], Array]) -> "Learner":
        """Returns this learner with a term of (params, constants.past, batch) added to its cost."""

        def objective(
            params: Params, constants: Constants, batch: Batch, key: Array
        ) -> tuple[Array, Array]:
            total, loss = self.objective(params, constants, batch, key)
            return total + term(params, constants.past, batch), loss

        return dataclasses.replace(self, objective=objective)


def mean_loss(network: Network, scores: Array, labels: Array, counts: Array | None = None) -> Array:
    """Returns the column's own loss over a batch, in which example i counts `counts[i]` times."""
    # Classes come first, as columns compute them. A one-hot mask spares the gradient a scatter.
    targets = jax.nn.one_hot(labels, scores.shape[1], axis=0)
    return network.loss(scores.T, targets if counts is None else targets * counts) / len(labels)


def sparsity(activations: Array) -> Array:
    """Returns for each unit KL(0.05 || its mean activation in the batch)."""
    target, mean = TARGET_ACTIVATION, jnp.clip(activations.T.mean(axis=1), *ACTIVATION_LIMITS)
    return target * jnp.log(target / mean) + (1 - target) * jnp.log((1 - target) / (1 - mean))


@functools.cache  # Equal learners must be one object for `jax.jit` to reuse their code.
def supervised(network: Network, switches: frozenset[str]) -> Learner:
    """Returns the paper's way to learn, with what a recipe has switched on."""
    bag = network.arch["bagging"]

    def init(key: Array, train: Source) -> Params:
        sample = train.batch(jnp.arange(min(network.EXAMPLES_TO_INITIALISE, len(train))))
        return networks.initialise(network, key, sample.inputs)

    def objective(
        params: Params, constants: Constants, batch: Batch, key: Array
    ) -> tuple[Array, Array]:
        numbers = constants.numbers

        def one(params: Params, counts: Array | None, key: Array) -> tuple[Array, Array]:
            thin: networks.Thinning = networks.unthinned
            if "dropout" in switches:
                thin = regularisers.dropout(key, numbers["dropout"])
            hidden, scores = networks.apply_one(network, params, batch.inputs, thin)
            if batch.weights is not None:
                counts = batch.weights if counts is None else counts * batch.weights
            total = loss = mean_loss(network, scores, batch.labels, counts)
            if "sparsity" in switches:
                over_units = jnp.mean if "average_sparsity" in switches else jnp.sum
                real = constants.real_units
                terms = (over_units(sparsity(h), where=real.get(d)) for d, h in hidden.items())
                total += numbers["sparsity"] * sum(terms)
            squares = sum(jnp.sum(kernel**2) for kernel in networks.kernels(params).values())
            return total + numbers["weight_decay"] * squares, loss / bag

        keys = key if bag == 1 else jax.random.split(key, bag)
        return networks.summed_over_bag(network, one, params, batch.counts, keys)

    def optimizer(constants: Constants, epoch: Array) -> optax.GradientTransformation:
        numbers = constants.numbers
        rate = numbers["learning_rate"] * numbers["rate_decay"] ** epoch
        return optimizers.at_rate(rate, switches, numbers)

    def evaluate(params: Params, batch: Batch) -> tuple[Array, Array]:
        logits = networks.apply(network, params, batch.inputs).logits
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
        return jnp.argmax(logits, axis=-1) != batch.labels, losses

    def keep(params: Params, constants: Constants) -> Params:
        if "prune_below" in switches:
            return regularisers.pruned(params, constants.numbers["prune_below"])
        return params

    return Learner(init, objective, optimizer, evaluate, keep)


@functools.cache
def of_any_widths(network: Network, switches: frozenset[str]) -> Learner:
    """As `supervised`, for dense networks whose layers are as wide as their params say."""

    def learner(params: Params) -> Learner:
        widths = [0] * len(network.arch.widths)
        for depth in network.arch.hidden:
            widths[-depth] = len(params[layer_name(depth)]["bias"])
        arch = dataclasses.replace(network.arch, widths=tuple(widths))
        return supervised(network.clone(arch=arch), switches)

    return dataclasses.replace(
        supervised(network, switches),
        objective=lambda params, *others: learner(params).objective(params, *others),
        evaluate=lambda params, batch: learner(params).evaluate(params, batch),
    )
