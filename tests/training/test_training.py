import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference
import scipy.special
from samples import correct, member, noise_dataset, problem, started, trained, untrained

from abstraction_jax.data.dataset import Split
from abstraction_jax.models.model import Model
from abstraction_jax.training import loop
from abstraction_jax.training.batches import frozen
from abstraction_jax.training.calibration import temperature
from abstraction_jax.training.epoch import Scores, wrong_and_loss
from abstraction_jax.training.fit import best, fit
from abstraction_jax.training.loop import History
from abstraction_jax.training.recipe import Recipe

DATA = noise_dataset()


@pytest.fixture(scope="module")
def bases():
    return [untrained("NN-7-6-5", DATA), untrained("NN-9-4", DATA, repetition=1)]


def reference_inputs(setting, rows):
    x = setting.data.train.inputs[rows].reshape(len(rows), -1) / 255
    hidden = [reference.hidden_of(reference.layers_of(c.params), x) for c in setting.bases]
    return reference.fixed_inputs(setting.arch.widths, x, hidden), setting.data.train.labels[rows]


def assert_trees_close(a, b):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=2e-6), a, b)


@pytest.mark.parametrize("arch", ["NN-7-6-5", "BA-3-4-5", "BA-0-0-5"])
def test_cost_and_gradients_match_the_reference(arch, bases):
    setting = problem(arch, DATA, bases if arch.startswith("BA") else ())
    given, rows = setting.start().inputs, np.arange(20)
    params = untrained(arch, DATA, [Model(setting.bases)]).columns[-1].params
    # One dead unit and one above 1, so that both ends of the clipping are met.
    params["depth_1"]["bias"][:2] = -50, 3
    objective = jax.jit(jax.value_and_grad(setting.learner.objective, has_aux=True))
    (cost, _), gradients = objective(params, given.constants, given.train.batch(rows), None)

    layers = reference.layers_of(params)
    expected, slopes = reference.cost_and_gradients(layers, *reference_inputs(setting, rows))
    np.testing.assert_allclose(cost, expected, rtol=1e-5)
    reference.assert_close(reference.layers_of(gradients), slopes, 1e-5)


def test_the_sparsity_term_can_be_averaged_over_each_layers_units():
    def cost(**recipe):
        setting = problem("NN-6-6", DATA, weight_decay=0, **recipe)
        given, params = setting.start().inputs, untrained("NN-6-6", DATA).columns[0].params
        batch = given.train.batch(np.arange(20))
        total, loss = jax.jit(setting.learner.objective)(params, given.constants, batch, None)
        return float(total - loss)

    assert cost(average_sparsity=True) == pytest.approx(cost() / 6, rel=1e-3)


@pytest.mark.parametrize("arch", ["NN-200-100-50", "BA-0-50-50"])
def test_fifty_steps_of_the_papers_recipe_match_the_reference(arch):
    """Guards the paper's arithmetic, on the path that users get: a group, over two epochs."""
    data = noise_dataset(train=500, shape=(32, 32, 1), classes=2)
    # On bright images the sparsity term is so steep that rounding errors grow within a few steps.
    data = data._replace(train=Split(data.train.inputs // 8, data.train.labels))
    base = [untrained("NN-200-100-50", data)] if arch.startswith("BA") else []
    setting = problem(arch, data, base, max_epochs=2)
    start = started(setting, [0, 1], 7).state.params
    end = trained(setting, [0, 1], seed=7).state.params
    for i in (0, 1):
        layers = reference.layers_of(member(start, i))
        for epoch, rate in enumerate([0.01, 0.01 * 0.985]):
            for rows in loop.batch_rows(7, epoch, data.train.labels, Recipe()):
                layers = reference.sgd_step(layers, *reference_inputs(setting, rows), rate)
        reference.assert_close(reference.layers_of(member(end, i)), layers, 2e-5)


def test_bases_stay_bit_identical_and_the_optimiser_holds_nothing_for_them(bases):
    before = jax.tree.map(np.copy, frozen(problem("BA-3-4-5", DATA, bases).bases))
    setting = problem("BA-3-4-5", DATA, bases, False, momentum=0.9, weight_decay=0.1, max_epochs=2)
    group = trained(setting)
    for after in (group.inputs.train.bases, frozen(setting.models(group)[0].columns[:-1])):
        jax.tree.map(np.testing.assert_array_equal, before, after)
    state, params = map(jax.tree.leaves, (group.state.optimizer_state, group.state.params))
    assert [leaf.shape for leaf in state] == [leaf.shape for leaf in params]
    assert all(leaf.any() for leaf in state)


def test_cached_and_recomputed_activations_agree(bases):
    data = noise_dataset(train=620)  # More than one chunk, and not a whole number of them.
    cached, fresh = (trained(problem("BA-0-0-5", data, bases, c, max_epochs=2)) for c in (1, 0))
    assert_trees_close(cached.state.params, fresh.state.params)
    assert cached.inputs.train.examples is None
    assert {d: a.shape for d, a in cached.inputs.train.cached[0].items()} == {
        1: (620, 9),
        2: (620, 15),
    }


def test_a_member_of_a_group_trains_as_it_would_alone():
    setting = problem("NN-7-6-5", DATA, patience=2, learning_rate=0.1)
    group = trained(setting, [0, 1, 2])
    assert len({curve.epochs for curve in group.histories}) > 1, "members must leave one by one"
    for i, curve in enumerate(group.histories):
        alone = trained(setting, [i])
        assert alone.histories[0].valid_wrong == curve.valid_wrong
        assert curve.epochs == curve.best_epoch + 2
        assert_trees_close(member(alone.state, 0)[:3], member(group.state, i)[:3])
        wrong = ~correct(setting.models(group)[i].columns[-1], DATA.valid)
        assert wrong.sum() == min(curve.valid_wrong) == curve.valid_wrong[curve.best_epoch - 1]


def test_a_member_that_diverges_stops_alone():
    setting = problem("NN-7-6-5", DATA, max_epochs=3)
    group = started(setting, [0, 1])
    spoilt = jax.tree.map(lambda leaf: leaf.at[0].set(np.nan), group.state.params)
    *_, end = fit([setting], {0: group._replace(state=group.state._replace(params=spoilt))})
    lost, sound = (each.history for each in end.fitted)
    assert lost.diverged and lost.epochs == 1 and best({"lost": lost, "sound": sound}) == "sound"
    assert sound.valid_wrong == trained(setting, [1]).histories[0].valid_wrong


def test_the_best_has_the_fewest_errors_and_then_the_lowest_loss():
    scores = {"a": (3, 0.1), "b": (2, 0.9), "c": (2, 0.5)}
    assert (
        best({name: History((1,), (n,), (loss,), 1) for name, (n, loss) in scores.items()}) == "c"
    )


def test_groups_in_one_program_train_as_they_would_alone():
    first = problem("NN-7-6-5", DATA, patience=2, learning_rate=0.1)
    second = problem("NN-7-6-5", noise_dataset(seed=1), max_epochs=1)
    groups = [started(first, [0, 1, 2], 0), started(second, [4], 3)]
    *_, last = loop.train(first.learner, groups)
    expected = [trained(first, [0, 1, 2]), trained(second, [4], seed=3)]
    for packed, alone in zip(last, expected, strict=True):
        assert [c.valid_wrong for c in packed.histories] == [c.valid_wrong for c in alone.histories]
        assert_trees_close(packed.state, alone.state)


def test_a_long_training_is_optimised_and_leaves_out_members_that_stop(monkeypatch):
    setting = problem("NN-7-6-5", DATA, patience=2, learning_rate=0.1)
    brief, widths, levels = trained(setting, [0, 1, 2]), [], []
    arguments = loop.epoch_arguments
    monkeypatch.setattr(loop, "WORK_OF_A_SECOND", 1)
    monkeypatch.setattr(loop, "compiler_options", levels.append)
    monkeypatch.setattr(loop, "epoch_arguments", lambda g, n: widths.append(n) or arguments(g, n))
    long = trained(setting, [0, 1, 2])
    assert levels == [None] and widths[0] == 3 > widths[-1]
    assert sum(widths) == sum(history.epochs for history in brief.histories)
    assert_trees_close(long.state, brief.state)


def test_an_objective_gets_the_key_of_its_repetition_and_step():
    setting = problem("NN-3", DATA, max_epochs=2)
    method = dataclasses.replace(
        setting.learner,
        objective=lambda params, constants, batch, key: (0.0, jax.random.uniform(key)),
        optimizer=lambda constants, epoch: optax.sgd(0.0),
    )
    group = started(setting, [3], 0)
    key = group.inputs.noise_keys[0]
    draws = jax.vmap(lambda step: jax.random.uniform(jax.random.fold_in(key, step)))(jnp.arange(20))
    *_, last = loop.train(method, [group])
    np.testing.assert_allclose(last[0].histories[0].train_loss, draws.reshape(2, 10).mean(1), 1e-5)


def test_evaluation_counts_every_example():
    setting = problem("NN-7-6-5", noise_dataset(valid=1013))
    group = setting.start()
    wrong, _ = wrong_and_loss(setting.learner, group.state.params, group.inputs.valid)
    x, labels = setting.data.valid.inputs, setting.data.valid.labels
    layers = reference.layers_of(member(group.state.params, 0))
    logits = reference.forward(layers, [[x.reshape(-1, 16) / 255], [], [], []])[2]
    assert wrong[0] == (logits.argmax(axis=1) != labels).sum()


def test_a_tie_is_progress_only_when_ties_are_broken_by_the_loss():
    slow = {"learning_rate": 1e-4, "max_epochs": 3, "sparsity": 0}
    data = DATA._replace(valid=DATA.train)
    paper, own = (trained(problem("NN-3", data, break_ties=b, **slow)).histories[0] for b in (0, 1))
    assert len(set(paper.valid_wrong)) == 1
    assert (paper.best_epoch, own.best_epoch) == (1, 3)


def test_the_paper_stops_five_epochs_after_the_best():
    curve = History().extended(Scores(1, 9, 1, True))
    for left in (5, 4, 3, 2, 1):
        assert curve.epochs_left(Recipe()) == left
        curve = curve.extended(Scores(1, 9, 1, False))
    assert curve.epochs_left(Recipe()) == 0


def test_each_epoch_has_its_own_order():
    first, second = (loop.batch_rows(0, epoch, np.zeros(105), Recipe()) for epoch in (0, 1))
    assert first.shape == (5, 20) and len(np.unique(first)) == 100
    assert not np.array_equal(first, second)
    assert sorted(loop.batch_rows(0, 0, np.zeros(7), Recipe())[0]) == list(range(7))


def test_a_small_set_is_repeated_until_the_epoch_has_enough_steps():
    rows = loop.batch_rows(0, 0, np.zeros(60), Recipe(min_epoch_steps=7))
    assert rows.shape == (9, 20) and set(np.bincount(rows.ravel())) == {3}
    assert not np.array_equal(rows[:3], rows[3:6])


def test_examples_can_come_class_by_class():
    labels = np.arange(60) % 3
    rows = loop.batch_rows(0, 0, labels, Recipe(sort_by_class=True))
    assert labels[rows].tolist() == [[0] * 20, [1] * 20, [2] * 20]


def test_another_task_and_rate_of_the_same_shape_compile_nothing(caplog):
    trained(problem("NN-3", DATA, max_epochs=1))
    other = problem("NN-3", noise_dataset(seed=5), max_epochs=2, learning_rate=0.3)
    with jax.log_compiles():
        trained(other, seed=9)
        assert "Compiling" not in caplog.text
        jax.jit(lambda: 0)()
        assert "Compiling" in caplog.text


def test_balanced_classes_count_alike_in_the_loss_and_in_validation():
    rare = DATA.train.take(np.r_[np.flatnonzero(DATA.train.labels == 0), :9])
    setting = problem("NN-3", DATA._replace(train=rare, valid=rare), balance_classes=True)
    group = setting.start()
    params, batch = member(group.state.params, 0), group.inputs.train.batch(np.arange(len(rare)))
    _, loss = jax.jit(setting.learner.objective)(params, group.inputs.constants, batch, None)
    wrong, valid_loss = wrong_and_loss(setting.learner, group.state.params, group.inputs.valid)

    logits = reference.forward(
        reference.layers_of(params), [[rare.inputs.reshape(-1, 16) / 255], []]
    )[2]
    losses = -scipy.special.log_softmax(logits, axis=1)[np.arange(len(rare)), rare.labels]
    by_class = [rare.labels == label for label in range(3)]
    expected = np.mean([losses[rows].mean() for rows in by_class])
    np.testing.assert_allclose([loss, valid_loss[0]], expected, rtol=1e-5)
    errors = [np.mean(logits.argmax(axis=1)[rows] != rare.labels[rows]) for rows in by_class]
    assert wrong[0] == round(np.mean(errors) * len(rare))


@pytest.mark.parametrize("sharpness", [0.3, 4])
def test_the_temperature_undoes_a_known_excess_or_lack_of_confidence(sharpness):
    random = np.random.default_rng(0)
    honest = 2 * random.normal(size=(5000, 4))
    labels = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    assert temperature(sharpness * honest, labels) == pytest.approx(sharpness, rel=0.1)
