"""What an array's values and axes mean is settled in training, and later arrays are held to it."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import blobs, write_folder
from user_files import decoded, prepared, task, write_idx

from abstraction_jax import UserError
from abstraction_jax.models.preprocessing import can_convert

X, Y = blobs(60)
SCALES = {
    "bytes": X,
    "float bytes": X.astype(np.float32),
    "unit": X / 255,
    "digits": (X % 17).astype(np.float64),
    "deep": X.astype(np.uint16) * 257,
    "signed": X / 127.5 - 1,
    "centred": X - 120.0,
    "masks": (X > 128).astype(np.uint8),
}
CARDS = {name: task(x, Y).card for name, x in SCALES.items()}


def format_2(card):
    return dataclasses.replace(card, pixel_range=None, array_shape=(), seen=b"")


@given(
    trained=st.sampled_from(list(CARDS)),
    dtype=st.sampled_from([np.uint8, np.int32, np.float32]),
    brightest=st.lists(st.sampled_from([0, 0.5, 1, 3, 16, 18, 255]), min_size=2, max_size=4),
    colour=st.booleans(),
)
def test_no_batch_changes_how_an_image_is_read(trained, dtype, brightest, colour):
    images = np.stack([X[i] / X[i].max() * top for i, top in enumerate(brightest)]).astype(dtype)
    if colour:
        images = np.stack([images] * 3, axis=-1)
        images[-1, ..., 0] = 0
    readings = []
    for batch in (images[:1], images[:2], images):
        try:
            readings.append(prepared(CARDS[trained], batch)[0].tobytes())
        except UserError as error:
            assert str(error).count("pixels from") == 2
    assert len(set(readings)) <= 1


@pytest.mark.parametrize("name", SCALES)
@pytest.mark.parametrize("stored", [lambda card: card, format_2])
def test_each_training_image_alone_is_read_as_it_was_in_training(name, stored):
    inputs = decoded(SCALES[name], Y).inputs
    alone = [prepared(stored(CARDS[name]), image[None]) for image in SCALES[name][:10]]
    expected = inputs[:10] / (255 if inputs.dtype == np.uint8 else 1)
    np.testing.assert_allclose(np.concatenate(alone), expected, atol=1e-6)


def test_images_that_are_a_little_brighter_or_much_darker_keep_the_scale():
    brighter = SCALES["digits"].copy()
    brighter[3, 4, 4] = 19
    np.testing.assert_allclose(prepared(CARDS["digits"], brighter)[..., 0], brighter / 16)
    for name in ("bytes", "unit", "deep"):
        dark = X[:1] // 200
        np.testing.assert_allclose(prepared(CARDS[name], dark)[..., 0], dark / 255)


@pytest.mark.parametrize(
    ("trained", "new"),
    [("unit", "bytes"), ("bytes", "unit"), ("deep", "bytes"), ("bytes", "float bytes")],
)
def test_a_type_that_leaves_no_doubt_is_converted(trained, new):
    np.testing.assert_allclose(prepared(CARDS[trained], SCALES[new])[..., 0], X / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        *(("signed", new) for new in ("bytes", "unit", "centred")),
        *((trained, "signed") for trained in ("bytes", "unit", "digits")),
        ("centred", "float bytes"),
        ("digits", "bytes"),
        ("digits", "unit"),
        ("bytes", "digits"),
        ("float bytes", "unit"),
        ("unit", "float bytes"),
        ("masks", "bytes"),
    ],
)
def test_another_range_is_refused_with_both_named(trained, new):
    with pytest.raises(UserError) as refusal:
        prepared(CARDS[trained], SCALES[new])
    for name in (trained, new):
        assert f"from {SCALES[name].min():.4g} to {SCALES[name].max():.5g}" in str(refusal.value)


def test_a_stated_white_is_followed():
    np.testing.assert_allclose(prepared(CARDS["digits"], X, pixel_max=255)[..., 0], X / 255)
    np.testing.assert_array_equal(prepared(CARDS["signed"], X, pixel_max=1)[..., 0], X)
    with pytest.raises(UserError, match="Scale them alike"):
        prepared(CARDS["signed"], X, pixel_max=255)


def test_image_files_suit_only_a_task_that_ran_from_black_to_white(tmp_path):
    folder = write_folder(tmp_path, X[:4], [0] * 4)
    np.testing.assert_allclose(prepared(CARDS["digits"], folder)[..., 0], X[:4] / 255)
    with pytest.raises(UserError, match=r"from 0 to 255, but task was trained on .* from -1 to"):
        prepared(CARDS["signed"], folder)


def test_tiny_values_are_not_rounded_to_black():
    np.testing.assert_allclose(decoded(X * 1e-9, Y).inputs[..., 0], X * 1e-9, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "read_as", "read"),
    [
        ((100, 3), None, (300,)),
        ((128, 9), None, (1152,)),
        ((50, 2, 1), None, (100,)),
        ((3, 3), None, (9,)),
        ((2, 8, 8, 3), None, (384,)),
        ((8, 20), None, (8, 20, 1)),
        ((9, 9, 4), None, (9, 9, 4)),
        ((4, 9, 9), None, (9, 9, 4)),
        ((16, 16, 13), None, (16, 16, 13)),
        ((2, 9, 9), None, (9, 9, 2)),
        ((8, 8), "features", (64,)),
        ((100, 3), "images", (32, 32, 1)),
    ],
)
def test_an_array_is_read_by_its_shape_and_again_so_in_prediction(shape, read_as, read):
    x = np.random.default_rng(0).random((12, *shape), np.float32)
    data = decoded(x, Y[:12], read_as=read_as)
    assert (
        data.card.shape == read
        and ("images" if len(read) == 3 else "features") in (data.describe()[0].partition("(")[0])
    )
    np.testing.assert_array_equal(prepared(data.card, x), data.inputs)
    if read_as != "images":
        np.testing.assert_array_equal(np.sort(data.inputs, axis=None), np.sort(x, axis=None))


def test_series_with_their_axes_swapped_are_refused():
    x = np.random.default_rng(0).normal(size=(12, 40, 3))
    with pytest.raises(UserError, match=r"shape \(3, 40\).*shape \(40, 3\)"):
        prepared(decoded(x, Y[:12]).card, x.swapaxes(1, 2))


def test_a_fourth_band_is_opacity_only_to_an_older_model():
    card, clear = task(np.stack([X, X // 2, X], axis=-1), Y).card, np.zeros((2, 8, 8, 4), np.uint8)
    assert (prepared(format_2(card), clear) == 1).all()
    with pytest.raises(UserError, match="4-band images"):
        prepared(card, clear)
    assert not can_convert((8, 8, 4), card.shape)


def test_emnist_is_turned_upright_except_for_an_older_model(tmp_path):
    write_idx(tmp_path / "emnist-digits-train-images-idx3-ubyte.gz", X.swapaxes(1, 2))
    write_idx(tmp_path / "emnist-digits-train-labels-idx1-ubyte.gz", Y)
    data = decoded(tmp_path)
    np.testing.assert_array_equal(data.inputs[..., 0], X)
    np.testing.assert_allclose(prepared(format_2(data.card), tmp_path)[..., 0].mT, X / 255)


def test_a_single_uncentred_image_is_refused_unless_training_had_one_like_it():
    with pytest.raises(UserError, match="Scale them alike"):
        prepared(CARDS["signed"], SCALES["unit"][:1])
    card = task(np.concatenate([SCALES["unit"][:1], SCALES["signed"][1:]]), Y).card
    np.testing.assert_allclose(prepared(card, SCALES["unit"][:1])[..., 0], X[:1] / 255, atol=1e-6)
    with pytest.raises(UserError, match="Scale them alike"):
        prepared(card, SCALES["unit"][:10])
