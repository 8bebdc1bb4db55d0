"""The update rules: the two that are built in, and any that a user's code makes with optax."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from abstraction_jax.errors import UserError
from abstraction_jax.variants import registry


def at_rate(
    rate: Array, switches: frozenset[str], numbers: Mapping[str, float]
) -> optax.GradientTransformation:
    """Returns the rule that a recipe names, for an epoch with this learning rate."""
    if name := next(filter(registry.is_variant, switches), None):
        return _of_user(name, rate)
    if "adam" in switches:
        return optax.adam(rate)
    return optax.sgd(rate, numbers["momentum"] if "momentum" in switches else None)


def step(
    rule: optax.GradientTransformation,
    cost: Callable[[Any], tuple[Array, Any]],
    params: Any,
    state: Any,
) -> tuple[Any, Any, Array]:
    """Returns new params, a new state and the loss. `cost` maps params to (cost, loss)."""
    (value, loss), gradient = jax.value_and_grad(cost, has_aux=True)(params)
    # Line searches and Polyak's rule need these arguments. Other rules compile them away.
    more = {"value": value, "grad": gradient, "value_fn": lambda params: cost(params)[0]}
    updates, state = optax.with_extra_args_support(rule).update(gradient, state, params, **more)
    return optax.apply_updates(params, updates), state, loss


@functools.cache
def try_out(name: str) -> None:
    """Refuses a user's optimiser that cannot take a step. It opens no device."""

    def one_step() -> Any:
        rule, params = _of_user(name, jnp.array(0.01)), {"output": {"bias": jnp.zeros(2)}}
        return step(rule, lambda p: (optax.tree.sum(p), 0.0), params, rule.init(params))

    with registry.blaming(name):
        jax.eval_shape(one_step)


def _of_user(name: str, rate: Array) -> optax.GradientTransformation:
    rule = registry.lookup(name)(rate)
    if isinstance(rule, optax.MultiSteps):
        rule = rule.gradient_transformation()
    if not isinstance(rule, optax.GradientTransformation):
        raise UserError(
            f"The optimizer {registry.short_name(name)} must take a learning rate and return an "
            f"optax transformation, but it returned a {type(rule).__name__}."
        )
    return rule
