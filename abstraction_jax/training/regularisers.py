"""Dropout, noise on the input, the removal of small weights, and the resamples of bagging."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct, traverse_util
from jax import Array

from abstraction_jax.models.network import Params, Thinning, kernels
from abstraction_jax.models.preprocessing import Preprocessing, as_floats
from abstraction_jax.training.recipe import Recipe


def dropped(key: Array, probability: float | Array, values: Array) -> Array:
    """Zeroes values at random, and scales up the rest so that test time needs no correction."""
    kept = jax.random.uniform(key, values.shape) >= probability
    return jnp.where(kept, values / (1 - probability), 0)


def dropout(key: Array, probability: float | Array) -> Thinning:
    return lambda depth, units: dropped(jax.random.fold_in(key, depth), probability, units)


@struct.dataclass
class InputNoise:
    """Perturbs examples before any column sees them, so it reaches the bases too.

    Noise is scaled to each channel or feature, and a dropped value becomes its mean. For a
    temperature in kelvin, a zero would be an outlier and not a missing value.
    """

    key: Array
    mean: np.ndarray
    spread: np.ndarray | None  # Of the Gaussian noise.
    dropout: float | None

    @classmethod
    def fit(cls, key: Array, recipe: Recipe, inputs: np.ndarray) -> "InputNoise":
        standard = Preprocessing.fit("standard", inputs)
        assert standard.shift is not None and standard.scale is not None
        spread = (
            recipe.input_noise * np.nan_to_num(standard.scale, posinf=0)
            if recipe.input_noise
            else None
        )
        return cls(key, standard.shift, spread, recipe.input_dropout or None)

    def __call__(self, examples: Array, step: Array) -> Array:
        drop_key, noise_key = jax.random.split(jax.random.fold_in(self.key, step))
        x = as_floats(examples)
        if self.dropout is not None:
            x = self.mean + dropped(drop_key, self.dropout, x - self.mean)
        return x if self.spread is None else x + self.spread * jax.random.normal(noise_key, x.shape)


def pruned(params: Params, below: float | Array) -> Params:
    weights = {path: jnp.where(abs(w) < below, 0, w) for path, w in kernels(params).items()}
    return dict(traverse_util.unflatten_dict(traverse_util.flatten_dict(params) | weights))


def bootstrap_counts(seed: int, examples: int, networks: int) -> np.ndarray:
    """Draws a resample with replacement for each network. Returns (examples, networks) counts.

    Weighing each example by its count trains on the resample, yet lets the networks share batches.
    """
    # The address has three numbers, to differ from the two of an epoch's batch order.
    random = np.random.RandomState([seed, 0, 0])
    draws = (random.randint(examples, size=examples) for _ in range(networks))
    return np.stack([np.bincount(rows, minlength=examples) for rows in draws], 1).astype(np.uint8)
