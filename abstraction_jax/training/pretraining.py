"""Layer-wise pre-training: each hidden layer in turn learns to reconstruct what it reads."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from abstraction_jax.models import network as networks
from abstraction_jax.models.layers import Layer
from abstraction_jax.models.network import Inputs, Network, Params, layer_name
from abstraction_jax.training.batches import Batch, Source
from abstraction_jax.training.objective import Constants, Learner, supervised
from abstraction_jax.training.recipe import Recipe

DECODER = "decoder"


def stages(network: Network, recipe: Recipe) -> list[tuple[Learner, Recipe]]:
    if not (recipe.pretrain_epochs and network.CAN_PRETRAIN):
        return []
    # Adam is used because the task's own rate may not suit a reconstruction error.
    brief = Recipe(
        optimizer="adam",
        learning_rate=0.001,
        batch_size=recipe.batch_size,
        min_epoch_steps=recipe.min_epoch_steps,
        patience=recipe.pretrain_epochs,
        max_epochs=recipe.pretrain_epochs,
        break_ties=True,
    )
    return [(auto_encoder(network, depth, brief.switches), brief) for depth in network.arch.hidden]


@functools.cache
def auto_encoder(network: Network, depth: int, switches: frozenset[str]) -> Learner:
    """Trains the layer at one depth, and a linear decoder that is thrown away afterwards."""
    plain, name = supervised(network, switches), layer_name(depth)

    def code_and_target(params: Params, inputs: Inputs) -> tuple[Array, Array]:
        others = {key: layer for key, layer in params.items() if key not in (name, DECODER)}
        hidden, _ = networks.apply(
            network, jax.lax.stop_gradient(others) | {name: params[name]}, inputs
        )
        is_first = depth == len(network.arch.widths)
        read = [
            inputs.x if is_first else hidden.get(depth + 1),
            *map(inputs.lateral.get, network.arch.reads(depth)),
        ]
        parts = [part.reshape(len(part), -1) for part in read if part is not None]
        return hidden[depth].T, jnp.concatenate(parts, axis=1).T

    def init(key: Array, train: Source) -> Params:
        params = plain.init(key, train)
        code, target = code_and_target(params, train.batch(jnp.arange(1)).inputs)
        return params | {DECODER: Layer(len(target)).init(key, code)["params"]}

    def evaluate(params: Params, batch: Batch) -> tuple[Array, Array]:
        code, target = code_and_target(params, batch.inputs)
        guess: Any = Layer(len(target)).apply({"params": params[DECODER]}, code)
        return jnp.zeros(len(batch.labels), bool), jnp.mean((guess - target) ** 2, axis=0)

    def objective(params: Params, _: Constants, batch: Batch, _key: Array) -> tuple[Array, Array]:
        error = evaluate(params, batch)[1].mean()
        return error, error

    return dataclasses.replace(plain, init=init, objective=objective, evaluate=evaluate)
