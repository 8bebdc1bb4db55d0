"""Which folders are classes, and how image files are decoded."""

import dataclasses
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms
from samples import blobs, write_folder
from user_files import decoded, prepared

from abstraction_jax import UserError
from abstraction_jax.data.kinds import pictures as picture_kind
from abstraction_jax.data.readers import image_files

X, Y = blobs(8)
PETS = ["cat", "dog"]


def pets(root, *places):
    for seed, place in enumerate(places or ["."]):
        write_folder(root / place, *blobs(8, seed=seed), PETS)
    return root


@pytest.mark.parametrize(
    "places",
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainingData", "EVAL"),
        ("train2017/images", "test2017/images"),
        ("archive/train", "archive/test"),
        ("Train Set/train", "holdout"),
    ],
)
def test_split_folders_never_become_classes(places, tmp_path):
    data = decoded(pets(tmp_path, *places))
    assert data.card.classes == tuple(PETS) and list(data.given) == ["train", "test"]
    assert all(name.startswith(places[1]) for name in data.originals.names[8:])


@pytest.mark.parametrize("names", [["car", "train"], ["bullet_train", "car", "test_tube"]])
def test_a_class_may_be_named_like_a_split(names, tmp_path):
    write_folder(tmp_path, X, np.arange(8) % len(names), names)
    assert decoded(tmp_path).card.classes == tuple(names)


@pytest.mark.parametrize(
    ("places", "words"),
    [
        ((".", "backup"), "backup holds the classes again"),
        ((".", "cat/old/all"), "all holds the classes again"),
        ((".", "train"), "one each of train, valid and test"),
        (("train", "test", "extra"), "one each of train, valid and test"),
        (("train", "test_a", "test_b"), "one each of train, valid and test"),
        (("v1/train", "v1/test", "v2/train", "v2/test"), "v1 holds splits"),
    ],
)
def test_a_folder_that_is_no_class_is_refused(places, words, tmp_path):
    with pytest.raises(UserError, match=words):
        decoded(pets(tmp_path, *places))


def test_split_folders_without_classes_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"train/000.png has no class"):
        decoded(write_folder(tmp_path, X, Y, ["train", "val"]))


@pytest.mark.parametrize("sign", ["workdir.json", "runs/0a/result.json"])
def test_a_work_directory_is_passed_over(sign, tmp_path):
    write_folder(pets(tmp_path) / "out", X, Y, ["tables", "plots"])
    (tmp_path / "out" / sign).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "out" / sign).touch()
    data = decoded(tmp_path)
    assert data.card.classes == tuple(PETS) and len(prepared(data.card, tmp_path)) == 8


def test_a_test_folder_may_lack_a_class_or_all_labels(tmp_path):
    for path in pets(tmp_path, "train", "test").glob("test/dog/*"):
        path.unlink()
    assert len(decoded(tmp_path).given["test"]) == 4
    shutil.rmtree(tmp_path / "test")
    data = decoded(write_folder(tmp_path, X, 0 * Y, ["test"]))
    assert list(data.given) == ["train"] and "test is not used" in data.describe()[-1]


def test_every_image_is_found_whatever_its_suffix(tmp_path):
    formats = {".jp2": "JPEG2000", ".tga": "TGA", ".pnm": "PPM", "": "PNG", ".dat": "BMP"}
    pets(tmp_path)
    for row, (suffix, kind) in enumerate(formats.items()):
        Image.fromarray(255 - X[row]).save(tmp_path / "dog" / f"more{row}{suffix}", kind)
    (tmp_path / "dog" / "notes.txt").write_text("BMX bikes are not pets.\r\n")
    data = decoded(tmp_path)
    np.testing.assert_array_equal(data.inputs[8:, ..., 0], 255 - X[:5])
    assert (
        data.describe()[1] == "2 classes: cat (4), dog (9)." and "notes.txt" in data.describe()[2]
    )


@pytest.mark.parametrize("name", ["fox", "cat/more", "cat/one.png"])
def test_a_broken_link_is_refused(name, tmp_path):
    (pets(tmp_path) / name).symlink_to("elsewhere")
    with pytest.raises(UserError, match=f"{name} is a link to elsewhere"):
        decoded(tmp_path)


def twelve_bits(path):
    Image.fromarray(np.zeros((8, 8), np.uint16)).save(path)
    sixteen, twelve = (struct.pack("<HHIH", 258, 3, 1, bits) for bits in (16, 12))
    path.write_bytes(path.read_bytes().replace(sixteen, twelve))


def pages(path):
    Image.fromarray(X[0]).save(path, save_all=True, append_images=[Image.fromarray(X[1])])


def huge(path):
    Image.fromarray(X[0]).save(path)
    header = b"IHDR" + struct.pack(">IIBBBBB", 10_000, 10_000, 8, 0, 0, 0, 0)
    old = path.read_bytes()
    path.write_bytes(old[:12] + header + struct.pack(">I", zlib.crc32(header)) + old[33:])


@pytest.mark.parametrize(
    ("name", "save", "words"),
    [
        ("a.tif", pages, "has several pages"),
        ("a.gif", pages, "has several pages"),
        ("a.tif", twelve_bits, "has an unusual bit depth"),
        ("a.tif", Image.fromarray(X[0].astype(np.int32)).save, "has an unusual bit depth"),
        ("a.tif", Image.fromarray(X[0].astype(np.float32)).save, "has an unusual bit depth"),
        ("a.dng", lambda path: Image.fromarray(X[0]).save(path, "TIFF"), "is in a format that"),
        ("a.png", huge, "is too large"),
    ],
)
def test_a_picture_that_cannot_be_read_rightly_is_refused_by_name(
    name, save, words, refused, tmp_path
):
    save(pets(tmp_path / "pets") / "dog" / name)
    assert f"dog/{name} {words}" in refused("--task=pets")


def test_a_phones_photos_are_read(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    photo = Image.new("RGB", (64, 32), (200, 40, 90))
    photo.save(tmp_path / "a.HEIC")
    photo.save(tmp_path / "b.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(image_files.picture(path), photo, atol=4)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_a_turned_image_is_turned_back_once(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 8
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.rot90(X[0, :5], -1)).save(path, exif=exif, lossless=True)
    np.testing.assert_array_equal(image_files.picture(path).convert("L"), X[0, :5])


@pytest.mark.parametrize(
    "exif", [b"nonsense", b"II*\0\x08\0\0\0\xff\xff", b"MM\0*\xff\xff\xff\xff"]
)
def test_odd_exif_does_no_harm(exif, tmp_path, recwarn):
    Image.fromarray(X[0]).save(pets(tmp_path) / "dog" / "odd.png", exif=b"Exif\0\0" + exif)
    np.testing.assert_array_equal(decoded(tmp_path).inputs[-1, ..., 0], X[0])
    assert not recwarn


def test_a_colour_profile_is_followed_except_by_an_older_model(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for name, profile in (("a", swapped), ("b", srgb), ("c", b"damaged")):
        Image.new("RGB", (8, 8), (250, 90, 10)).save(tmp_path / f"{name}.png", icc_profile=profile)
    card = decoded(*blobs(8, shape=(8, 8, 3))).card
    colours = [[10, 90, 250], [250, 90, 10], [250, 90, 10]]
    np.testing.assert_allclose(255 * prepared(card, tmp_path)[:, 0, 0], colours, atol=1)
    older = dataclasses.replace(card, pixel_range=None)
    np.testing.assert_allclose(255 * prepared(older, tmp_path)[0, 0, 0], colours[1], atol=1)


def test_transparency_in_16_bits_is_white(tmp_path):
    Image.fromarray(np.uint16([[514, 25700]])).save(tmp_path / "a.png", transparency=514)
    assert np.asarray(image_files.picture(tmp_path / "a.png"))[0, :, 0].tolist() == [255, 100]


def test_a_large_set_is_scaled_to_bytes_and_so_are_its_new_inputs(tmp_path, monkeypatch):
    x, y = blobs(8, shape=(20, 30, 3))
    folder = write_folder(tmp_path, x, np.sort(y))
    exact = decoded(folder, image_size=8).inputs
    monkeypatch.setattr(picture_kind, "_MOST_VALUES_UNROUNDED", exact.size - 1)
    data = decoded(folder, image_size=8)
    assert (exact.dtype, data.inputs.dtype) == (np.float32, np.uint8)
    np.testing.assert_allclose(data.inputs, 255 * exact, atol=1)
    for new in (folder, x):
        np.testing.assert_allclose(255 * prepared(data.card, new), data.inputs, atol=1e-3)
