"""Checks that a user's kind of column has the shapes and names that the package relies on."""

import jax

from abstraction_jax.errors import UserError
from abstraction_jax.models.network import Network, Outputs, Params, layer_name
from abstraction_jax.variants import registry


def require_met(network: Network, params: Params, outputs: Outputs) -> None:
    """Checks the shapes that one example gives."""
    depths, kind = list(network.arch.hidden), registry.short_name(network.arch.kind)
    hidden = outputs.hidden if isinstance(outputs.hidden, dict) else {}
    if set(hidden) != set(depths) or any(h.ndim != 2 or len(h) != 1 for h in hidden.values()):
        raise UserError(
            f"The kind {kind} must return its hidden layers as (batch, units), by the depths "
            f"{depths}. For one example it returned {jax.tree.map(lambda h: h.shape, hidden)}."
        )
    if outputs.logits.shape != (1, network.classes):
        raise UserError(
            f"The kind {kind} must return scores as (batch, classes). For one example of "
            f"{network.classes} classes, their shape is {outputs.logits.shape}."
        )
    for depth in (*depths, 0):
        if layer_name(depth) not in params:
            raise UserError(f"The kind {kind} needs a layer with name={layer_name(depth)!r}.")
    if not set(params[layer_name(0)]) <= {"bias", "own_kernel", "fixed_kernel"}:
        raise UserError(f"The output of {kind} must be an abstraction_jax.models.layers.Layer.")
