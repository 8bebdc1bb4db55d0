"""Ridge regression on many layers at once, with every setting chosen from the training examples."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy.special

from abstraction_jax.models.closed_form.normalisation import Normalisation
from abstraction_jax.training.closed_form import leave_one_out, many_examples
from abstraction_jax.training.closed_form.examples import DistinctExamples
from abstraction_jax.training.closed_form.features import (
    Features,
    negligible,
    normalise,
    prior_shares,
)
from abstraction_jax.training.closed_form.leave_one_out import Settings

SAMPLE_SIZE = 1_000  # The most examples that the layers are weighed on, at a cost that is cubic.

_HELD_OUT = 0.2  # Of more examples than that, from a second fit that measures and calibrates.
_MOST_HELD_OUT = 2_000


class Reading(NamedTuple):
    """One layer's part of the logits is `normalisation(units) @ kernel`."""

    normalisation: Normalisation
    kernel: np.ndarray


class LeftOut(NamedTuple):
    """Logits for examples, from fits that did not see them."""

    rows: np.ndarray
    labels: np.ndarray
    logits: np.ndarray
    parts: Mapping[str, np.ndarray]  # Each layer's part of them.


class Solution(NamedTuple):
    readings: dict[str, Reading]  # Of the layers that were kept.
    bias: np.ndarray
    left_out: LeftOut


def solve(
    layers: Mapping[str, np.ndarray],
    last_layers: Collection[str],
    examples: DistinctExamples,
    sample_size: int = SAMPLE_SIZE,
) -> Solution:
    """Fits logits to all the examples, and calibrates them on answers that were left out.

    Args:
        layers: each one's activations, (examples, width).
        last_layers: those to lean on until the labels say otherwise.
        sample_size: with more examples than this, the shares and the ridge are chosen on a sample.
    """
    sample = examples.sample(sample_size)
    features, grams = normalise(list(layers.values()), sample.rows)
    prior = Settings.prior(prior_shares(grams, np.array([name in last_layers for name in layers])))
    on_device = jax.device_put(grams)
    chosen = leave_one_out.choose(leave_one_out.left_out_scores, on_device, sample.labels, prior)

    settings = jax.tree.map(np.array, chosen)
    settings.log_shares[negligible(scipy.special.softmax(settings.log_shares), features)] = -np.inf
    shares = scipy.special.softmax(settings.log_shares)
    kept = {
        name: layer.with_share(share)
        for name, layer, share in zip(layers, features, shares, strict=True)
        if share
    }
    if len(sample.rows) == len(examples.rows):
        return _exactly(kept, on_device, examples, settings)
    return _in_passes(kept, examples, sample, settings)


def _exactly(
    layers: Mapping[str, Features],
    grams: jax.Array,
    examples: DistinctExamples,
    settings: Settings,
) -> Solution:
    labels, sharpness = examples.labels, np.exp(settings.log_sharpness)
    regression, parts = jax.device_get(leave_one_out.explain(grams, labels, settings))
    kernels = [layer.of(examples.rows).T @ regression.coefficients for layer in layers.values()]
    left_out = LeftOut(
        examples.rows,
        labels.targets.argmax(axis=1),
        sharpness * (regression.left_out + settings.offsets(labels)),
        dict(zip(layers, sharpness * parts[settings.log_shares > -np.inf], strict=True)),
    )
    bias = regression.intercept + settings.offsets(labels)
    return _solution(layers, kernels, bias, sharpness, left_out)


def _in_passes(
    layers: Mapping[str, Features],
    examples: DistinctExamples,
    sample: DistinctExamples,
    settings: Settings,
) -> Solution:
    features, count = list(layers.values()), len(examples.rows)
    held = np.random.default_rng(0).permutation(count)[: int(np.ceil(_HELD_OUT * count))]
    judges = examples.take(np.sort(held[:_MOST_HELD_OUT]))
    others = ~np.isin(examples.rows, judges.rows)
    weights = np.stack([examples.weights, examples.weights * others], axis=1)
    both = many_examples.regress(features, examples, weights, float(settings.ridge), sample)
    *kernels, intercept = np.split(both, np.cumsum([layer.width for layer in features]))

    parts = [f.of(judges.rows) @ kernel[:, 1] for f, kernel in zip(features, kernels, strict=True)]
    scores, labels = sum(parts) + intercept[0, 1], judges.labels
    prior = settings._replace(log_shares=np.float32(0))  # They play no part in given scores.
    chosen = leave_one_out.choose(leave_one_out.given_scores, scores, labels, prior)
    offsets, sharpness = np.asarray(chosen.offsets(labels)), np.exp(chosen.log_sharpness)
    left_out = LeftOut(
        judges.rows,
        labels.targets.argmax(axis=1),
        sharpness * (scores + offsets),
        {name: sharpness * part for name, part in zip(layers, parts, strict=True)},
    )
    on_all = [kernel[:, 0] for kernel in kernels]
    return _solution(layers, on_all, intercept[0, 0] + offsets, sharpness, left_out)


def _solution(
    layers: Mapping[str, Features],
    kernels: Sequence[np.ndarray],
    bias: np.ndarray,
    sharpness: float,
    left_out: LeftOut,
) -> Solution:
    readings = {
        name: Reading(layer.normalisation, sharpness * layer.gain * kernel)
        for (name, layer), kernel in zip(layers.items(), kernels, strict=True)
    }
    return Solution(readings, (sharpness * bias).astype(np.float32), left_out)
