import dataclasses

import jax
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from samples import noise_dataset, untrained

from abstraction_jax import Block
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.footprint import footprint_of
from abstraction_jax.models.model import Model, columns_of
from abstraction_jax.models.preprocessing import Preprocessing

DATA = noise_dataset()
X = DATA.test.inputs.reshape(-1, 16) / 255


@pytest.fixture(scope="module")
def bases():
    return [untrained("NN-7-6-5", DATA), untrained("NN-9-4", DATA, repetition=1)]


@pytest.mark.parametrize(
    ("arch", "counts"),
    [
        ("NN-200-100-50", {0: 230_252}),
        ("NN-30-20-10", {0: 31_602}),
        ("NN-70-50-30", {0: 76_892}),
        ("BA-100-50-50", {1: 125_302, 2: 140_402, 3: 155_502, 4: 170_602, 5: 185_702}),
        ("BA-0-50-50", {1: 17_802, 2: 32_902, 3: 48_002, 4: 63_102, 5: 78_202}),
        ("BA-0-0-50", {1: 5_252, 2: 10_352, 3: 15_452, 4: 20_552, 5: 25_652}),
        ("BA-0-0-0", {3: 302}),
    ],
)
def test_parameter_counts_are_the_papers(arch, counts):
    for bases, count in counts.items():
        size = footprint_of(Architecture.parse(arch), (32, 32, 1), 2, ((200, 100, 50),) * bases)
        assert size.parameters == count


@given(st.integers(0, 3), st.lists(st.integers(1, 999), max_size=5))
def test_architecture_names_round_trip(zeros, widths):
    name = "-".join(map(str, ["BA", *[0] * zeros, *widths, 7]))
    assert str(Architecture.parse(f" {name.lower()}")) == name


@pytest.mark.parametrize(
    "name", ["", "NN", "NN-", "NN--5", "MLP-5", "NN-0-5", "BA-5-0-5", "NN-2.5"]
)
def test_malformed_architectures_are_refused(name):
    with pytest.raises(UserError, match=name or "''"):
        Architecture.parse(name)


@pytest.mark.parametrize("arch", ["BA-3-4-5", "BA-0-4-5", "BA-0-0-0", "BA-4", "BA-2-3-4-5"])
def test_a_block_on_unequal_bases_matches_the_reference(arch, bases):
    model = untrained(arch, DATA, bases)
    hidden = [reference.hidden_of(reference.layers_of(c.params), X) for c in model.columns[:-1]]
    fixed = reference.fixed_inputs(Architecture.parse(arch).widths, X, hidden)
    expected = reference.forward(reference.layers_of(model.columns[-1].params), fixed)[2]
    np.testing.assert_allclose(model.logits(DATA.test.inputs), expected, atol=1e-5)


@pytest.mark.parametrize(("wiring", "read"), [("aligned", [1]), ("first", [0]), ("all", [0, 1])])
def test_the_wiring_decides_what_follows_layers_of_width_0(wiring, read, bases):
    model = untrained(Architecture.parse("BA-0-0-5", wiring=wiring), DATA, bases[:1])
    base, block = (reference.layers_of(column.params) for column in model.columns)
    hidden = reference.hidden_of(base, X)
    expected = reference.forward(block, [[hidden[i] for i in read], [hidden[2]]])[2]
    np.testing.assert_allclose(model.logits(DATA.test.inputs), expected, atol=1e-5)


def test_initial_weights_are_glorot_uniform_over_all_inputs():
    data = noise_dataset(classes=40)
    block = untrained("BA-30-50", data, [untrained("NN-70-60", data)]).columns[-1].params
    for name, fans in (("depth_1", 30 + 70 + 50), ("output", 50 + 60 + 40)):
        for kernel in (block[name]["own_kernel"], block[name]["fixed_kernel"]):
            assert 0.98 < abs(kernel).max() / np.sqrt(6 / fans) <= 1


@pytest.mark.parametrize("layer", ["depth_3", "depth_2", "depth_1", "output"])
def test_a_block_reads_every_hidden_layer_of_a_base_but_not_its_output(layer, bases):
    base, block = untrained("BA-0-4-5", DATA, bases[:1]).columns
    bumped = jax.tree.map(lambda leaf: leaf + (0.1 if leaf.ndim == 2 else 0), base.params[layer])
    changed = dataclasses.replace(base, params={**base.params, layer: bumped})
    other = Model((changed, dataclasses.replace(block, bases=(changed,))))
    same = np.array_equal(*(m.logits(DATA.test.inputs) for m in (Model((base, block)), other)))
    assert same == (layer == "output")


def test_merging_keeps_each_column_once_in_an_order_of_its_own(bases):
    block = untrained("BA-0-4-5", DATA, bases)
    assert columns_of(bases) == columns_of(bases[::-1])
    assert columns_of([block, *bases, block]) == block.columns
    assert block.tasks == ["noise0", "noise0#2", "noise0#3"]


def test_preprocessing_converts_colour_and_size():
    red = np.zeros((1, 8, 8, 3), np.uint8)
    red[..., 0] = 255
    np.testing.assert_allclose(
        Preprocessing((4, 4, 1))(red), np.full((1, 4, 4, 1), 0.299), atol=1e-6
    )
    np.testing.assert_allclose(
        Preprocessing((16, 16, 3))(red[..., :1]), np.ones((1, 16, 16, 3)), atol=1e-6
    )


def test_standard_centring_ignores_a_feature_that_was_constant_in_training():
    train = np.float32([[1, 5], [3, 5]])
    np.testing.assert_array_equal(
        Preprocessing.fit("standard", train)(np.float32([[4, 99]])), [[2, 0]]
    )


def test_a_block_is_differentiable_forwards_and_twice():
    block, hidden = Block("BA-0-3-3", classes=2), [X[:4], X[:4, :5], X[:4, :2]]
    params = block.init(jax.random.key(0), None, [hidden])
    flat, unflatten = ravel_pytree(params)

    def loss(flat):
        return jax.nn.logsumexp(block.apply(unflatten(flat), None, [hidden]), axis=1).sum()

    direction = np.float32(np.random.default_rng(0).normal(size=flat.shape))
    slope = jax.jit(lambda: jax.jvp(loss, (flat,), (direction,))[1])()
    gradient, step = jax.jit(jax.grad(loss)), 1e-3 * direction
    assert slope == pytest.approx(float(gradient(flat) @ direction), rel=1e-4)
    change = (gradient(flat + step) - gradient(flat - step)) / 2
    np.testing.assert_allclose(jax.jit(jax.hessian(loss))(flat) @ step, change, atol=2e-5)
    assert abs(change).max() > 1e-3
