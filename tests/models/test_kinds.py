"""What must hold for every kind of column. A new kind needs one entry in `EXAMPLES`."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from samples import assert_same_bits, blob_dataset, correct, problem, trained, trained_model

import abstraction_jax as aj
from abstraction_jax.models.architecture import CLOSED_FORMS, KINDS, Architecture
from abstraction_jax.store import checkpoints
from abstraction_jax.training.fit import fit

DATA, NEXT = blob_dataset(), blob_dataset(seed=1)
RECIPE = {"optimizer": "adam", "learning_rate": 0.03, "sparsity": 0, "max_epochs": 8}
# With each kind come other settings, so that those meet every property too.
EXAMPLES = {
    "NN": (Architecture.parse("NN-8-6", bagging=2, activation="parametric"), {"dropout": 0.1}),
    "BA": (Architecture.parse("BA-0-6"), {"input_noise": 0.1, "input_dropout": 0.1}),
    "CNN": (Architecture.parse("CNN-4-8"), {"centring": "range", "prune_below": 0.01}),
    "RBF": (Architecture.parse("RBF-6"), {}),
}
TRAINED = [kind for kind in KINDS if kind not in CLOSED_FORMS]  # Those have test_closed_form.py.
every_kind = pytest.mark.parametrize("kind", TRAINED)


@functools.cache
def learned(kind):
    arch, recipe = EXAMPLES[kind]
    bases = [learned("CNN")[2], learned("RBF")[2]] if arch.is_block else []
    setting = problem(arch, DATA, bases, **RECIPE, **recipe)
    group = trained(setting)
    return setting, group, setting.models(group)[0]


@every_kind
def test_it_learns(kind):
    assert correct(learned(kind)[2].columns[-1], DATA.test).mean() > 0.9


@every_kind
def test_it_is_saved_and_loaded(kind, tmp_path):
    model = learned(kind)[2]
    aj.save(model, tmp_path / "model.npz")
    loaded = aj.load(tmp_path / "model.npz")
    assert loaded.columns[-1].arch == EXAMPLES[kind][0]
    assert_same_bits(loaded.logits(DATA.test.inputs), model.logits(DATA.test.inputs))


@every_kind
def test_it_resumes_to_the_same_bits(kind, tmp_path):
    setting, unbroken, _ = learned(kind)
    stopped = next(fit([setting])).group
    checkpoints.Checkpoint([0], {}, [[]]).save(tmp_path / "saved.npz", stopped)
    restored = checkpoints.load(tmp_path / "saved.npz").restore(setting.start(blank=True))
    *_, (_, resumed, _) = fit([setting], {0: restored})
    assert resumed.epoch > 1 and resumed.histories == unbroken.histories
    assert_same_bits(resumed.state, unbroken.state)


@pytest.fixture(scope="module")
def block_on_all():
    bases = [learned(kind)[2] for kind in TRAINED]
    before = {base.ids[-1]: jax.tree.map(np.copy, base.columns[-1].params) for base in bases}
    return trained_model(problem("BA-0-6", NEXT, bases, **RECIPE, dropout=0.2)), before


@every_kind
def test_it_stays_bit_identical_as_a_base(kind, block_on_all):
    (block, before), base = block_on_all, learned(kind)[2]
    position = block.ids.index(base.ids[-1])
    assert correct(block.columns[-1], NEXT.test).mean() > 0.9
    assert_same_bits(block.columns[position].params, before[base.ids[-1]])
    assert_same_bits(block.logits(DATA.test.inputs, position), base.logits(DATA.test.inputs))


def test_bases_of_other_kinds_and_depths_align_at_the_output(block_on_all):
    params = block_on_all[0].columns[-1].params
    # The bag has two networks. The CNN's four channels are pooled to 2x2, and the RBF is shallow.
    assert params["depth_1"]["fixed_kernel"].shape == (6, 2 * 8 + 4 * 2 * 2)
    assert params["output"]["fixed_kernel"].shape == (3, 2 * 6 + 8 + 6 + 6)


def test_a_columns_settings_are_part_of_its_identity():
    column = learned("CNN")[2].columns[-1]
    assert dataclasses.replace(column, arch=column.arch.changed(pooling="average")).id != column.id
    assert dataclasses.replace(column, arch=column.arch.changed(pooling="max")).id == column.id
