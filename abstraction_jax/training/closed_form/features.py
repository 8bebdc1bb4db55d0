"""Layers as the features of a regression, and the shares that they start with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abstraction_jax.models.closed_form.normalisation import Normalisation

_LAST_LAYERS_SHARE = 0.9  # Before any label is seen.
_NEGLIGIBLE_SHARE = 0.05  # Layers that hold no more than this together are dropped.


class Features(NamedTuple):
    """One layer's features are `gain * normalisation(units)`."""

    units: np.ndarray  # (examples, width). They may be mapped from a file.
    normalisation: Normalisation
    gain: float

    @property
    def width(self) -> int:
        return self.units.shape[1]

    def with_share(self, share: float) -> "Features":
        return self._replace(gain=self.gain * float(share) ** 0.5)

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self.gain * self.normalisation(self.units[rows])


def normalise(layers: Sequence[np.ndarray], rows: np.ndarray) -> tuple[list[Features], np.ndarray]:
    """Returns features with a mean squared length of 1 on some rows, and their Gram matrices."""
    features, grams = [], np.empty((len(layers), len(rows), len(rows)), np.float32)
    # In NumPy, since each width would cost JAX a compilation that takes longer than its product.
    for units, gram in zip(layers, grams, strict=True):
        sample = units[rows].astype(np.float32, copy=False)
        normalisation = Normalisation.fit(sample)
        normalised = normalisation(sample)
        gram[:] = normalised @ normalised.T
        energy = float(gram.trace()) / len(rows) or 1.0
        gram /= energy
        features.append(Features(units, normalisation, energy**-0.5))
    return features, grams


def prior_shares(grams: np.ndarray, is_last: np.ndarray) -> np.ndarray:
    """Favours last layers, and among its like a layer that varies in many directions.

    Similarities in d directions have a variance of 1 / d, so with equal shares a layer with few
    directions would drown the others.
    """
    pairs = ~np.eye(grams.shape[1], dtype=bool)
    directions = np.array([gram.trace() / (gram[pairs].var() + 1e-4) + 1e-6 for gram in grams])
    share_of_kind = np.where(is_last, _LAST_LAYERS_SHARE, 1 - _LAST_LAYERS_SHARE)
    total_of_kind = np.where(is_last, directions[is_last].sum(), directions[~is_last].sum())
    return share_of_kind * directions / total_of_kind


def negligible(shares: np.ndarray, features: Sequence[Features]) -> np.ndarray:
    """Returns the layers that give least for their width, which is their cost in the model."""
    order = np.argsort(shares / [layer.width for layer in features])
    return order[np.cumsum(shares[order]) <= _NEGLIGIBLE_SHARE]
