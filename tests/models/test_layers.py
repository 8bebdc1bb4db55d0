"""Activations, convolutions and radial units against NumPy, SciPy and sums done by hand."""

import jax
import numpy as np
import pytest
import scipy.signal
import scipy.spatial
from samples import assert_same_bits, blob_dataset, member, problem, trained

from abstraction_jax.models import network
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.footprint import footprint_of, parameter_shapes
from abstraction_jax.models.kinds import centres, convolutional, network_of
from abstraction_jax.models.network import Inputs
from abstraction_jax.training import loop
from abstraction_jax.training.fit import fit

RANDOM = np.random.default_rng(0)
KEY = jax.random.key(0)
apply = jax.jit(network.apply, static_argnums=0)


def random_params(arch, shape):
    shapes = parameter_shapes(arch, shape, 2)
    return jax.tree.map(lambda leaf: RANDOM.normal(size=leaf.shape).astype(np.float32), shapes)


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("relu", [0, 3]),
        ("leaky", [-0.02, 3]),
        ("parametric", [-0.8, 3]),
        ("softplus", [0.126928, 3.048587]),
        ("sigmoid", [0.119203, 0.952574]),
    ],
)
def test_activations(activation, expected):
    arch = Architecture.parse("NN-2", activation=activation)
    params = random_params(arch, (1,))
    params["depth_1"] |= {"fixed_kernel": np.float32([[-2], [3]]), "bias": np.zeros(2)}
    if activation == "parametric":
        params["depth_1"]["slope"] = np.float32([[0.4], [0.7]])
    hidden, _ = apply(network_of(arch, 2), params, Inputs(np.ones((1, 1)), {}))
    np.testing.assert_allclose(hidden[1][0], expected, atol=1e-6)


def correlated(image, kernel, window, stride):
    kernel = kernel.reshape(window, window, image.shape[-1], -1)
    lacking = [max((-(-n // stride) - 1) * stride + window - n, 0) for n in image.shape[:2]]
    padded = np.pad(image, [*((n // 2, n - n // 2) for n in lacking), (0, 0)])
    maps = [scipy.signal.correlate(padded, k, "valid") for k in np.moveaxis(kernel, -1, 0)]
    return np.dstack(maps)[::stride, ::stride]


def convolved(image, layer, window, stride, pool):
    """One layer for one (height, width, channels) image, in float64."""
    kernel = next(v for k, v in layer.items() if "kernel" in k).astype(np.float64)
    maps = np.maximum(correlated(image, kernel, window, stride) + layer["bias"], 0)
    if pool is None:
        return maps
    rows, columns = (range(0, n, 2) for n in maps.shape[:2])
    return np.array([[pool(maps[i : i + 2, j : j + 2], (0, 1)) for j in columns] for i in rows])


@pytest.mark.parametrize(
    ("window", "stride", "pooling"), [(3, 1, "max"), (2, 2, "average"), (4, 3, "none")]
)
def test_a_cnn_matches_scipy(window, stride, pooling):
    arch = Architecture.parse("CNN-3-4-5", window=window, stride=stride, pooling=pooling)
    params, images = random_params(arch, (11, 9, 2)), RANDOM.normal(size=(2, 11, 9, 2))
    hidden, logits = apply(network_of(arch, 2), params, Inputs(images, {}))
    pool = {"max": np.max, "average": np.mean, "none": None}[pooling]
    for i, units in enumerate(images):
        for depth in (3, 2):
            units = convolved(units, params[f"depth_{depth}"], window, stride, pool)
            np.testing.assert_allclose(hidden[depth][i], units.ravel(), atol=1e-4)
        dense, output = params["depth_1"], params["output"]
        units = np.maximum(dense["own_kernel"] @ units.ravel() + dense["bias"], 0)
        np.testing.assert_allclose(logits[i], output["own_kernel"] @ units + output["bias"], 1e-4)


@pytest.mark.parametrize(("window", "images"), [(3, 8), (2, 6), (4, 1)])
def test_the_gradients_of_a_convolution_match_scipy_for_each_repetition(window, images):
    shapes = (images, 5, 4, 2), (2 * window**2, 3), (images, 5, 4, 3)
    maps, kernels, slopes = (RANDOM.normal(size=(2, *shape)) for shape in shapes)

    def cost(maps, kernel, slopes):
        return (convolutional.convolved(maps, kernel, window, 1) * slopes).sum()

    def expected(maps, kernel, slopes):
        return np.sum(slopes * [correlated(image, kernel, window, 1) for image in maps])

    both = jax.jit(jax.vmap(jax.value_and_grad(cost, (0, 1))))(maps, kernels, slopes)
    costs, (of_maps, of_kernels) = jax.device_get(both)
    for i, (x, kernel, slope) in enumerate(zip(maps, kernels, slopes, strict=True)):
        # The cost is linear in each factor, so its slope in a direction is its value there.
        dx, dk = RANDOM.normal(size=x.shape), RANDOM.normal(size=kernel.shape)
        np.testing.assert_allclose(
            [costs[i], np.sum(of_maps[i] * dx), np.sum(of_kernels[i] * dk)],
            [expected(x, kernel, slope), expected(dx, kernel, slope), expected(x, dk, slope)],
            atol=1e-3,
        )


def test_a_cnn_shares_its_weights_between_positions():
    size = footprint_of(Architecture.parse("CNN-16-32-64"), (32, 32, 1), 2)
    assert size.units == (16 * 16 * 16, 8 * 8 * 32, 64)
    assert size.parameters == (9 + 1) * 16 + (144 + 1) * 32 + (2048 + 1) * 64 + (64 + 1) * 2
    assert size.hidden_products == 32 * 32 * 9 * 16 + 16 * 16 * 144 * 32 + 2048 * 64


def test_a_radial_unit_by_hand():
    arch = Architecture.parse("RBF-2")
    params = {
        "depth_1": {"centres": np.float32([[1000, 1000], [1003, 1004]]), "width": np.float32(2.5)},
        "output": {"own_kernel": np.float32([[0.3, 0], [0.1, 0]]), "bias": np.zeros(2)},
    }
    hidden, logits = apply(network_of(arch, 2), params, Inputs(np.float32([[1000, 1000]]), {}))
    np.testing.assert_allclose(hidden[1], [[1, np.exp(-4)]], 1e-5)
    np.testing.assert_allclose(jax.nn.softmax(logits), [[0.75, 0.25]], 1e-5)


def test_the_width_rules_by_hand():
    line = np.float32([[0], [1], [1], [4]])  # A duplicate is not its own neighbour.
    width = jax.jit(centres.common_width, static_argnums=1)
    assert width(line, "neighbour") == pytest.approx((1 + 1 + 1 + 3) / 4)
    assert width(line, "span") == pytest.approx(4 / np.sqrt(8))
    assert width(0 * line, "neighbour") == width(0 * line, "span") == 1


def test_random_centres_are_distinct_examples_for_as_long_as_there_are_any():
    points = np.float32([[0, 1]] * 50 + [[1, 0], [1, 1]])
    drawn = np.array(jax.jit(centres.at_random, static_argnums=2)(KEY, points, 60))
    assert sorted(drawn[:3].tolist()) == [[0, 1], [1, 0], [1, 1]] and len(drawn) == 60


def test_k_means_matches_numpy_over_several_chunks():
    points = RANDOM.normal(size=(700, 3)).astype(np.float32)
    expected = points[:5]
    for _ in range(3):
        owners = scipy.spatial.distance.cdist(points, expected).argmin(axis=1)
        expected = np.stack([points[owners == i].mean(axis=0) for i in range(5)])
    found = jax.jit(centres.lloyd, static_argnums=2)(points[:5], points, 3)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_empty_clusters_each_find_a_point_of_their_own():
    points = np.float32([[0], [0], [10], [10], [20], [20]])
    found = jax.jit(centres.lloyd)(np.float32([[1], [99], [99]]), points)
    assert sorted(found[:, 0].tolist()) == [0, 10, 20]


def test_in_competitive_learning_only_the_winner_moves():
    start, points = np.float32([[0], [10]]), np.float32([[2], [8]])
    found = jax.jit(centres.compete)(
        start, points, np.int32([0, 1, 0]), np.float32([0.5, 0.25, 0.5])
    )
    assert found.tolist() == [[1.5], [9.5]]


def test_the_output_learns_by_the_delta_rule_and_fine_tuning_leaves_the_width_alone():
    data, arch = blob_dataset(), Architecture.parse("RBF-6", centres="competitive")
    setting = problem(arch, data, learning_rate=0.1, sparsity=0, weight_decay=0, max_epochs=1)
    start = member(setting.start().state.params, 0)
    placed, (weights, bias) = start["depth_1"], (start["output"][n] for n in ("own_kernel", "bias"))
    distances = scipy.spatial.distance.cdist(
        data.train.inputs.reshape(-1, 16) / 255, placed["centres"]
    )
    units = np.exp(-((distances / placed["width"]) ** 2))
    for rows in loop.batch_rows(0, 0, data.train.labels, setting.recipe):
        miss = np.eye(3)[data.train.labels[rows]] - (units[rows] @ weights.T + bias)
        weights, bias = weights + 0.1 * miss.T @ units[rows] / 20, bias + 0.1 * miss.mean(axis=0)
    end = member(trained(setting).state.params, 0)
    np.testing.assert_allclose(end["output"]["own_kernel"], weights, atol=1e-5)
    assert_same_bits(end["depth_1"], placed)

    tuning = problem(arch.changed(tune_centres=True), data, **vars(setting.recipe))
    second_stage = tuning.start()
    assert_same_bits(member(second_stage.state.params, 0), end)
    tuned = member(next(fit([tuning], {0: second_stage})).group.state.params, 0)["depth_1"]
    assert tuned["width"] == placed["width"] and (tuned["centres"] != placed["centres"]).any()
