"""What a peer gets: the same weights and data as plain arrays, in a layout of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abstraction_jax.models.network import Params

Layers = list[tuple[np.ndarray, np.ndarray]]  # Kernels (out, in) and biases, first layer first.


class Network(NamedTuple):
    """A block whose first width is 0, or without `bases` a plain network.

    Each layer reads the one before it, and then its fixed input: from `cached` if that is given,
    and otherwise the same depth of every base, or the image.
    """

    layers: Layers
    bases: list[Layers]  # Without their output layers.
    images: np.ndarray  # (n, 1024) float32
    labels: np.ndarray
    cached: list[np.ndarray] | None


class Peer(NamedTuple):
    step: Callable[[np.ndarray], object]  # One SGD step on the examples in these rows.
    layers: Callable[[], Layers]


def layers_of(params: Params) -> Layers:
    hidden = sorted((name for name in params if name != "output"), reverse=True)
    layers = []
    for layer in (params[name] for name in (*hidden, "output")):
        kernels = [layer[name] for name in ("own_kernel", "fixed_kernel") if name in layer]
        layers.append((np.hstack(kernels), np.array(layer["bias"])))
    return layers
