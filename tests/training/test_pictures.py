"""The pictures of what was learned, against NumPy."""

import io

import numpy as np
import pytest
from PIL import Image
from samples import noise_dataset, untrained

from abstraction_jax.report.learned import layer_picture
from abstraction_jax.report.plots.contact_sheet import contact_sheet
from abstraction_jax.training.pictures import first_layer, reused_units

DATA = noise_dataset()
PIXELS = DATA.valid.inputs.reshape(len(DATA.valid), -1) / 255


def hidden_layers(params, depths):
    found, units = [], PIXELS
    for depth in depths:
        layer = params[f"depth_{depth}"]
        kernel = layer.get("own_kernel", layer.get("fixed_kernel"))
        found.append(units := np.maximum(units @ kernel.T + layer["bias"], 0))
    return found


def test_reliance_is_the_first_order_change_in_the_log_odds():
    bases = [untrained("NN-7-6-5", noise_dataset(seed=seed), repetition=seed) for seed in (1, 2)]
    block = untrained("BA-0-0-5", DATA, bases).columns[-1]
    layers = {
        (base.name, depth): units
        for base in block.bases
        for depth, units in zip("321", hidden_layers(base.params, (3, 2, 1)), strict=True)
    }

    def odds(layers):
        second, third = (np.hstack([layers[b.name, n] for b in block.bases]) for n in "21")
        first, output = block.params["depth_1"], block.params["output"]
        own = np.maximum(second @ first["fixed_kernel"].T + first["bias"], 0)
        shares = np.exp(
            own @ output["own_kernel"].T + third @ output["fixed_kernel"].T + output["bias"]
        )
        right = shares[np.arange(len(shares)), DATA.valid.labels]
        return np.log(right / (shares.sum(axis=1) - right))

    expected, step = {}, 1e-6
    for place, units in layers.items():
        for unit in range(units.shape[1]):
            moved = units.copy()
            moved[:, unit] += step * (units[:, unit].mean() - units[:, unit])
            change = np.abs(odds(layers | {place: moved}) - odds(layers)).mean()
            expected[*place, unit + 1] = change / step

    found = reused_units(block, DATA.valid)
    assert [each[:3] for each in found] == sorted(expected, key=expected.get, reverse=True)[:8]
    for base, layer, unit, reliance, pictures in found:
        assert reliance == pytest.approx(expected[base, layer, unit], rel=1e-3)
        strongest = layers[base, layer][:, unit - 1].argmax()
        np.testing.assert_array_equal(pictures[0], DATA.valid.inputs[strongest])


def test_a_convolutions_picture_is_the_patch_that_it_multiplies():
    column = untrained("CNN-4-8", DATA).columns[-1]
    pictures = column.network.pictures(column.params["depth_2"], (4, 4, 1))
    padded = np.pad(DATA.valid.inputs / 255, [(0, 0), (1, 1), (1, 1), (0, 0)])
    corner = [padded[:, y : y + 3, x : x + 3] for y in (0, 1) for x in (0, 1)]
    totals = np.einsum("pnyxb,cyxb->pnc", corner, pictures) + column.params["depth_2"]["bias"]
    pooled = column.run(DATA.valid.inputs, {})["depth_2"][:, :4]
    np.testing.assert_allclose(pooled, np.maximum(totals, 0).max(axis=0), atol=1e-5)


def test_a_first_layer_shows_its_largest_weights_first_with_positive_ones_in_red():
    column = untrained("NN-7-6-5", DATA).columns[-1]
    kernel = column.params["depth_3"]["fixed_kernel"]
    kernel[4] = np.repeat([5, -5], 8)  # The upper half of the image, and the lower.
    picture = Image.open(io.BytesIO(layer_picture(first_layer(column))[0]))
    (red, _, blue), (low_red, _, low_blue) = (picture.getpixel((30, y)) for y in (20, 80))
    assert red > 2 * blue and low_blue > 2 * low_red


def test_images_of_many_bands_are_shown_as_their_mean():
    images = np.random.default_rng(0).random((2, 8, 8, 13))
    assert contact_sheet(images) == contact_sheet(images.mean(axis=3, keepdims=True))
