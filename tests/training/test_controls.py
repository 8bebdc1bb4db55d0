"""The controls' arithmetic, and which base mattered."""

import dataclasses

import jax
import numpy as np
import pytest
import reference
from samples import (
    assert_same_bits,
    blob_dataset,
    correct,
    member,
    problem,
    trained_model,
    untrained,
)

from abstraction_jax.data.dataset import Dataset, Split
from abstraction_jax.training.ablation import Ablation
from abstraction_jax.training.baselines import as_is
from abstraction_jax.training.baselines.consolidation import Consolidation, fisher
from abstraction_jax.training.baselines.finetuning import FineTuning
from abstraction_jax.training.baselines.multitask import Multitask
from abstraction_jax.training.recipe import Recipe

OLD, NEW, OTHER = (blob_dataset(seed) for seed in range(3))
RECIPE = {"learning_rate": 0.1, "momentum": 0.5, "sparsity": 0, "centring": "range"}
RECIPE |= {"break_ties": True, "max_epochs": 20}


@pytest.fixture(scope="module")
def base():
    return trained_model(problem("NN-6-4", OLD, **RECIPE))


def continued(kind, base, recipe=RECIPE, **more):
    return kind(NEW, base.columns[0].arch, Recipe(**recipe), old=base, **more)


def test_fine_tuning_starts_from_the_base_and_leaves_its_head_alone_under_weight_decay(base):
    setting = continued(FineTuning, base, RECIPE | {"weight_decay": 0.01})
    start, before = member(setting.start().state.params, 0), base.columns[0].params
    assert_same_bits(start["depth_2"], before["depth_2"])
    assert (start["output"]["own_kernel"] != before["output"]["own_kernel"]).all()
    old, new = (model := trained_model(setting)).columns
    assert_same_bits(old.params["output"], before["output"])
    assert_same_bits(old.params["depth_2"], new.params["depth_2"])
    assert (old.params["depth_2"]["fixed_kernel"] != before["depth_2"]["fixed_kernel"]).all()
    assert model.tasks == ["blobs0", "blobs1"] and correct(model.columns[-1], NEW.test).mean() > 0.9


def test_ewc_and_multitask_training_forget_less_than_fine_tuning(base):
    learned, harsh = ((base.columns[0], OLD.train),), RECIPE | {"weight_decay": 0.01}
    settings = [
        continued(FineTuning, base, harsh),
        continued(Consolidation, base, harsh, old_tasks=learned, strength=1e7),
        continued(
            Multitask,
            base,
            harsh,
            old_tasks=(*learned, (untrained("NN-6-4", OTHER).columns[0], OTHER.train)),
        ),
    ]
    tuned, consolidated, shared = models = [trained_model(setting) for setting in settings]
    for model in models:
        assert_same_bits(model.columns[0].params["output"], base.columns[0].params["output"])
    kept = [correct(model.columns[0], OLD.test).mean() for model in models]
    assert kept[0] < 0.8 and min(kept[1:]) > 0.9
    assert shared.tasks == ["blobs0", "blobs2", "blobs1"]
    assert (
        min(
            correct(shared.columns[1], OTHER.test).mean(),
            correct(shared.columns[-1], NEW.test).mean(),
        )
        > 0.9
    )
    assert consolidated.tasks == tuned.tasks


def test_the_ewc_penalty_is_half_the_strength_times_the_weighted_squared_distance(base):
    learned, column = ((base.columns[0], OLD.train),) * 2, base.columns[0]
    settings = (
        continued(FineTuning, base),
        continued(Consolidation, base, old_tasks=learned, strength=3),
    )
    group = settings[1].start()
    moved = jax.tree.map(lambda leaf: leaf + 0.5, member(group.state.params, 0))
    arguments = (moved, group.inputs.constants, group.inputs.train.batch(np.arange(20)), None)
    plain, held = (jax.jit(setting.learner.objective)(*arguments)[0] for setting in settings)
    total = 2 * sum(leaf.sum() for leaf in jax.tree.leaves(fisher(column, OLD.train)))
    assert held - plain == pytest.approx(3 / 2 * total * 0.5**2, rel=0.02)


@pytest.mark.parametrize("at_once", [1, 16])
def test_fisher_information_is_the_mean_of_each_examples_squared_gradient(at_once):
    (column,) = untrained("NN-6-4", OLD).columns
    examples = OLD.train.take(slice(21))
    layers, x = reference.layers_of(column.params), examples.inputs.reshape(-1, 1, 16) / 255
    each = [
        reference.cost_and_gradients(layers, [[row], [], []], [label], sparsity=0, decay=0)[1]
        for row, label in zip(x, examples.labels, strict=True)
    ]
    expected = jax.tree.map(lambda *slopes: np.mean(np.square(slopes), axis=0), *each)
    found = fisher(column, examples, at_once) | {"output": column.params["output"]}
    reference.assert_close(reference.layers_of(found)[:-1], expected[:-1], 1e-6)


@pytest.mark.parametrize("at_once", [1, 2])
def test_opposite_gradients_do_not_cancel(at_once):
    data = blob_dataset(classes=2)
    (column,) = untrained("NN-1", data).columns
    params = {
        "depth_1": {"fixed_kernel": np.zeros((1, 16), np.float32), "bias": np.float32([1])},
        "output": {"own_kernel": np.float32([[1], [-1]]), "bias": np.float32([-1, 1])},
    }
    # The network is undecided, so the two labels give the bias the gradients -1 and +1.
    twins = Split(data.train.inputs[[0, 0]], np.int32([0, 1]))
    found = fisher(dataclasses.replace(column, params=params), twins, at_once)
    assert found["depth_1"]["bias"] == pytest.approx([1])


def test_a_bases_own_answers_are_matched_to_the_new_classes(base):
    def relabelled(labels, classes):
        splits = (Split(split.inputs, np.int32(labels)[split.labels]) for split in OLD[1:])
        return Dataset(dataclasses.replace(OLD.card, classes=classes), *splits)

    bases = (*untrained("NN-6-4", OLD).columns, *base.columns)
    data = relabelled([3, 0, 1], tuple("abcd"))
    model, _, _, start, *_ = as_is.AsIs(data, bases).solve()
    answers = base.logits(OLD.test.inputs).argmax(axis=1)
    assert start == base.ids[0] and model.columns[0].task == data.card
    assert_same_bits(model.logits(OLD.test.inputs).argmax(axis=1), np.array([3, 0, 1])[answers])


@pytest.fixture(scope="module")
def planted(base):
    """A block on one trained base and two random ones, and the position of the trained one."""
    useless = [untrained("NN-6-4", OLD, repetition=i) for i in (1, 2)]
    model = trained_model(problem("BA-0-3", OLD, [base, *useless], **RECIPE))
    return model, model.ids.index(base.ids[0])


def test_one_useful_base_is_found_among_random_ones(planted):
    model, useful = planted
    ablation = Ablation(model.columns[-1], OLD.valid)
    whole, *without = ablation.scores([[], *map(ablation.places, range(3))])
    rises = np.array([score.error - whole.error for score in without])
    assert rises[useful] > 30 and np.delete(rises, useful).max() < 5
    assert ablation.best_bases(1, model.ids) == [model.ids[useful]]
    assert model.ids[useful] in ablation.best_bases(2, model.ids)
    assert ablation.best_bases(1, [model.ids[(useful + 1) % 3]]) == [model.ids[(useful + 1) % 3]]


def test_a_layer_is_replaced_by_its_mean(planted):
    model, useful = planted
    x = OLD.valid.inputs.reshape(-1, 16) / 255
    hidden = [
        reference.hidden_of(reference.layers_of(c.params), 2 * x - 1 if i == useful else x)
        for i, c in enumerate(model.columns[:-1])
    ]
    hidden[useful][0] = np.tile(hidden[useful][0].mean(axis=0), (len(x), 1))
    fixed = reference.fixed_inputs((0, 3), x, hidden)
    layers = reference.layers_of(model.columns[-1].params)
    loss, _ = reference.cost_and_gradients(layers, fixed, OLD.valid.labels, sparsity=0, decay=0)
    assert Ablation(model.columns[-1], OLD.valid).scores([[(useful, 2)]])[0].loss == pytest.approx(
        loss, 1e-4
    )
