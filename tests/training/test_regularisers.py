"""Regularisers, training aids, and the look inside a network."""

import dataclasses

import jax
import numpy as np
import pytest
import reference
import scipy.special
from samples import assert_same_bits, blob_dataset, correct, member, problem, trained, untrained

from abstraction_jax.models.architecture import Architecture
from abstraction_jax.training import diagnostics, loop, regularisers
from abstraction_jax.training.recipe import Recipe

DATA = blob_dataset()
X = DATA.train.inputs.reshape(-1, 16) / 255
ROWS = np.arange(20)
KEY = jax.random.key(0)


def test_dropout_drops_its_share_and_keeps_the_expected_activation():
    thinned = np.array(jax.jit(regularisers.dropped)(KEY, 0.3, np.ones(40_000)))
    np.testing.assert_allclose(np.unique(thinned), [0, 1 / 0.7], 1e-6)
    assert (thinned == 0).mean() == pytest.approx(0.3, abs=0.01)


def test_dropout_thins_the_blocks_own_units_in_training_alone():
    setting = problem("BA-0-5", DATA, [untrained("NN-9-4", DATA)], dropout=0.99)
    group = setting.start()
    params, batch = member(group.state.params, 0), group.inputs.train.batch(ROWS)
    _, loss = jax.jit(setting.learner.objective)(params, group.inputs.constants, batch, KEY)
    # With this key, none of the 100 activations that are above zero survives.
    from_base = batch.inputs.lateral[1] @ params["output"]["fixed_kernel"].T
    expected = -scipy.special.log_softmax(from_base, axis=1)[ROWS, batch.labels].mean()
    assert loss == pytest.approx(expected, rel=1e-5)
    assert setting.learner.evaluate(params, batch)[1].mean() != pytest.approx(expected, rel=1e-3)


def test_input_noise_is_in_each_features_own_units():
    features = np.random.default_rng(0).normal([300, 0], [10, 0.1], (20_000, 2)).astype(np.float32)
    noisy = regularisers.InputNoise.fit(KEY, Recipe(input_noise=0.5), features)
    added = jax.jit(lambda noise: noise(features, 0))(noisy) - features
    np.testing.assert_allclose(added.std(axis=0), [5, 0.05], 0.1)
    dropping = regularisers.InputNoise.fit(KEY, Recipe(input_dropout=0.2), features)
    thinned = jax.jit(lambda noise: noise(features, 0))(dropping)
    assert np.mean(thinned == dropping.mean) == pytest.approx(0.2, abs=0.01)


def test_input_noise_reaches_the_bases_and_is_new_at_every_step():
    base = untrained("NN-9-4", DATA)
    given = problem("BA-3-5", DATA, [base], input_noise=0.3).start().inputs
    fetch = jax.jit(lambda source, step: source.training_batch(ROWS, step).inputs)
    first, second = fetch(given.train, 0), fetch(given.train, 1)
    noisy = np.reshape(first.x, (20, 16))
    assert abs(noisy - X[:20]).mean() > 0.01 and (first.x != second.x).all()
    expected = reference.hidden_of(reference.layers_of(base.columns[0].params), noisy)
    np.testing.assert_allclose(first.lateral[1], expected[-1], atol=1e-5)
    assert given.valid.noise is None and given.valid.cached


def test_small_weights_are_removed_from_the_network_that_is_validated_and_kept():
    setting = problem("NN-5", DATA, prune_below=0.3, max_epochs=1)
    group = trained(setting)
    (model,), last = setting.models(group), member(group.state.params, 0)
    kept, whole = model.columns[0].params["depth_1"], last["depth_1"]
    small = abs(whole["fixed_kernel"]) < 0.3
    assert 0.2 < small.mean() < 0.9 and whole["bias"].any()
    assert_same_bits(kept, whole | {"fixed_kernel": np.where(small, 0, whole["fixed_kernel"])})
    assert (~correct(model.columns[-1], DATA.valid)).sum() == group.histories[0].valid_wrong[0]


def test_each_network_of_a_bag_learns_from_its_own_resample_and_probabilities_are_averaged():
    setting = problem(Architecture.parse("NN-5", bagging=2), DATA, sparsity=0)
    group = setting.start()
    counts, params = np.array(group.inputs.train.counts), member(group.state.params, 0)
    assert counts.sum(axis=0).tolist() == [200, 200] and 0.3 < (counts == 0).mean() < 0.45
    assert (counts[:, 0] != counts[:, 1]).any()

    batch = group.inputs.train.training_batch(np.arange(200), 0)
    objective = jax.jit(jax.grad(setting.learner.objective, has_aux=True))
    gradients, _ = objective(params, group.inputs.constants, batch, KEY)
    shares = []
    for i in (0, 1):
        rows, layers = np.repeat(range(200), counts[:, i]), reference.layers_of(member(params, i))
        fixed = [[X[rows]], []]
        _, slopes = reference.cost_and_gradients(layers, fixed, DATA.train.labels[rows], sparsity=0)
        reference.assert_close(reference.layers_of(member(gradients, i)), slopes, 1e-5)
        shares.append(scipy.special.softmax(reference.forward(layers, [[X], []])[2], axis=1))
    logits = setting.models(group)[0].logits(DATA.train.inputs)
    np.testing.assert_allclose(np.exp(logits), np.mean(shares, axis=0), atol=1e-5)


def test_momentum_matches_the_reference():
    setting = problem("NN-5", DATA, momentum=0.9, sparsity=0, max_epochs=1)
    layers = reference.layers_of(member(setting.start().state.params, 0))
    speed = jax.tree.map(np.zeros_like, layers)
    for rows in loop.batch_rows(0, 0, DATA.train.labels, setting.recipe):
        labels = DATA.train.labels[rows]
        _, slopes = reference.cost_and_gradients(layers, [[X[rows]], []], labels, sparsity=0)
        speed = jax.tree.map(lambda v, g: 0.9 * v + g, speed, slopes)
        layers = jax.tree.map(lambda w, v: w - 0.01 * v, layers, speed)
    end = member(trained(setting).state.params, 0)
    reference.assert_close(reference.layers_of(end), layers, 1e-5)


def test_pretraining_teaches_one_layer_at_a_time_to_keep_what_it_reads():
    plain = problem("NN-6-3", DATA)
    setting = problem("NN-6-3", DATA, pretrain_epochs=5, min_epoch_steps=200)
    before, after = (
        member(dataclasses.replace(s, address="t").start().state.params, 0)
        for s in (plain, setting)
    )
    assert_same_bits(after["output"], before["output"])
    assert after.keys() == before.keys()

    def lost(params):
        code = np.c_[reference.hidden_of(reference.layers_of(params), X)[-1], np.ones(200)]
        return np.mean((code @ np.linalg.lstsq(code, X)[0] - X) ** 2)

    assert lost(after) < 0.9 * lost(before)
    method, recipe = setting._earlier_stages()[1]
    given = plain.start().inputs
    params = jax.jit(method.init)(KEY, given.train)
    objective = jax.jit(jax.grad(method.objective, has_aux=True))
    gradients, _ = objective(params, None, given.train.batch(ROWS), None)
    moving = {name for name, layer in gradients.items() if np.any(layer["bias"])}
    assert moving == {"depth_1", "decoder"} and recipe.max_epochs == 5


def test_dead_units_and_gradient_sizes_match_the_reference():
    (column,) = untrained("NN-5-4", DATA).columns
    column.params["depth_2"]["bias"][:] = -50, -50, 5, 5, 5
    examples = DATA.train.take(slice(100))
    measured = diagnostics.measure(column, examples)
    layers, fixed = reference.layers_of(column.params), [[X[:100]], [], []]
    _, slopes = reference.cost_and_gradients(layers, fixed, examples.labels, sparsity=0, decay=0)
    sizes = [np.sqrt(np.mean(np.c_[weights, bias] ** 2)) for weights, bias in slopes[:2]]
    _, hidden, logits = reference.forward(layers, fixed)
    assert measured.dead == pytest.approx([40, 100 * np.mean(~hidden[1].any(axis=0))])
    assert measured.gradient == pytest.approx(sizes, rel=1e-4)
    confidence = scipy.special.softmax(logits, axis=1).max(axis=1).mean()
    assert measured.confidence == pytest.approx(100 * confidence, rel=1e-4)
