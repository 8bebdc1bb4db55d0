"""Reading, splitting and cutting users' data. Nothing here trains."""

import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import blobs, write_folder
from user_files import assert_same_examples, load, npz, write_idx

from abstraction_jax import UserError
from abstraction_jax.data import splitting
from abstraction_jax.data.examples import UNSPLIT
from abstraction_jax.planning.catalog import Catalog, Supplied

X, Y = blobs(40)


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"images": X, "labels": Y + 1}, (1, 2)),
        ({"X": X / 255, "y": 4 * Y + 3}, (3, 7)),
        ({"x": X[..., None].astype(np.int64), "y": 2.0 * Y - 1}, (-1, 1)),
        ({"x": X.astype(np.uint16) * 257, "y": np.array(["cat", "été"])[Y]}, ("cat", "été")),
        ({"x": X[:, None], "y": np.array([b"a", b"b"])[Y, None]}, ("a", "b")),
        ({"x": np.repeat(X[..., None], 3, axis=-1), "y": np.eye(2)[Y]}, (0, 1)),
    ],
)
def test_ordinary_arrays_give_the_clean_files_examples(arrays, classes, tmp_path):
    clean, data = load(npz(tmp_path, x=X, y=Y)), load(npz(tmp_path, **arrays))
    assert_same_examples(data, clean)
    assert data.card.classes == classes


def test_pixels_up_to_16_fill_the_range(tmp_path):
    data = load(npz(tmp_path, x=X % 17, y=Y))
    assert (data.card.pixel_max, data.train.inputs.max()) == (16, 1)


def save_16_bit(image, path):
    Image.fromarray(image.astype(np.uint16) * 257).save(path)


def save_palette(image, path):
    indexed = Image.fromarray(255 - image).convert("P")
    indexed.putpalette([255 - level for level in range(256) for _ in range(3)])
    indexed.save(path)


def save_transparent(image, path):
    Image.fromarray(np.dstack([0 * image] * 3 + [255 - image])).save(path)


def save_turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image)).save(path, exif=exif)


def save_with_litter(image, path):
    Image.fromarray(image).save(path.with_suffix(".PNG"))
    for name in (".DS_Store", f"._{path.name}", "Thumbs.db", "../.ipynb_checkpoints/x.png"):
        (path.parent / name).parent.mkdir(exist_ok=True)
        (path.parent / name).write_text("litter")


@pytest.mark.parametrize(
    "save", [save_16_bit, save_palette, save_transparent, save_turned, save_with_litter]
)
def test_ordinary_images_give_the_examples_of_the_same_arrays(save, tmp_path):
    x, y = blobs(40, shape=(10, 8))
    order = np.argsort(y, kind="stable")
    names = ["a cat", unicodedata.normalize("NFD", "été")]
    data = load(write_folder(tmp_path / "my photos", x, y, names, save))
    assert_same_examples(data, load(npz(tmp_path, x=x[order], y=y[order])))
    assert (data.card.name, data.card.classes) == ("my photos", ("a cat", "été"))


def test_photos_of_mixed_sizes_are_scaled(tmp_path):
    def save(image, path):
        Image.new("RGB", (100 + image[0, 0].item(), 90), "red").save(path.with_suffix(".JPG"))

    folder = write_folder(tmp_path / "photos", X, Y, save=save)
    assert load(folder).card.shape == (32, 32, 3)
    np.testing.assert_allclose(
        load(folder, image_size=5).train.inputs[0, 4, 4], [255, 0, 0], atol=3
    )


def test_a_users_own_splits_are_honoured_in_every_format(tmp_path):
    (tmp_path / "idx").mkdir()
    for name, folder, rows in (("train", "Train", slice(30)), ("t10k", "test", slice(30, 40))):
        write_idx(tmp_path / "idx" / f"{name}-images-idx3-ubyte.gz", X[rows])
        write_idx(tmp_path / "idx" / f"{name}-labels-idx1-ubyte.gz", Y[rows])
        write_folder(tmp_path / "folders" / folder, X[rows], Y[rows])
    keras = npz(tmp_path, x_train=X[:30], y_train=Y[:30], x_test=X[30:], y_test=Y[30:])
    for path in (keras, tmp_path / "idx", tmp_path / "folders"):
        data = load(path)
        assert sorted(map(bytes, data.test.inputs)) == sorted(map(bytes, X[30:]))
        assert (len(data.train.labels), len(data.valid.labels)) == (26, 4)


@given(st.lists(st.integers(3, 200), min_size=2, max_size=6), st.integers(0, 2**32 - 1))
def test_splits_are_disjoint_complete_and_stratified(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    rows = splitting.split_rows({UNSPLIT: np.arange(len(labels))}, labels, seed)
    assert sorted(np.concatenate(list(rows.values()))) == list(range(len(labels)))
    for name, share in (("train", 0.7), ("valid", 0.15), ("test", 0.15)):
        found = np.bincount(labels[rows[name]], minlength=len(counts))
        assert found.min() >= 1 and abs(found - share * np.array(counts)).max() < 1.5


def test_folds_test_every_example_once():
    given = {UNSPLIT: np.arange(len(Y))}
    tests = [splitting.split_rows(given, Y, 0, fold, 3)["test"] for fold in range(3)]
    assert sorted(np.concatenate(tests)) == list(range(len(Y)))


def test_few_training_examples_come_with_few_validation_labels(tmp_path):
    x, y = blobs(2000, classes=4)
    data = load(npz(tmp_path, x=x, y=y), train_size=40)
    assert np.bincount(data.train.labels).tolist() == [10] * 4
    assert (len(data.valid.labels), len(data.test.labels)) == (10, 300)


def test_tasks_are_cut_after_splitting(tmp_path):
    x, y = blobs(90, classes=3)
    path = npz(tmp_path, x=x, y=y)
    whole = load(path).test
    subset, turned, shuffled = (load(path, c) for c in (":classes=2/0", ":rotate=90", ":permute=1"))
    assert (subset.card.name, subset.card.classes) == ("set:classes=0/2", (0, 2))
    np.testing.assert_array_equal(subset.test.inputs, whole.inputs[whole.labels != 1])
    np.testing.assert_allclose(turned.test.inputs, np.rot90(whole.inputs, axes=(1, 2)) / 255, 1e-6)

    def pixel_columns(images):  # One permutation for all images moves these about whole.
        return [bytes(column) for column in images.reshape(len(images), -1).T]

    before, after = pixel_columns(whole.inputs), pixel_columns(shuffled.test.inputs)
    assert before != after and sorted(before) == sorted(after)


def test_two_folders_called_data_are_two_tasks(tmp_path):
    folders = [
        write_folder(tmp_path / name / "data", *blobs(12, seed=i)) for i, name in enumerate("ab")
    ]
    first, second = (Catalog().task(Supplied(folder), {}) for folder in folders)
    assert (first.name, second.name) == ("a/data", "b/data") and first.content != second.content


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.where(np.arange(40)[:, None, None] == 7, np.nan, X), "y": Y}, "example 7"),
        ({"x": X, "y": 0 * Y}, "only one class"),
        ({"x": X, "y": Y[:-1]}, "40 inputs and 39 labels"),
        ({"x": X, "y": Y + 0.5}, "whole numbers"),
        ({"x": X, "y": Y.astype(object)}, "never unpickled"),
        ({"x": X}, "no labels"),
        ({"pictures": X, "answers": Y}, "Expected x and y"),
        ({"x": X[:0], "y": Y[:0]}, "at least one example"),
        ({"x": X[:4], "y": Y[:4]}, "too few examples"),
        ({"x_train": X, "y_train": Y, "x_test": X, "y_test": Y + 1}, "class 2 is missing"),
        ({"x_train": X[:, 0], "y_train": Y, "x_test": X[:, 0, :5], "y_test": Y}, "shape (5,)"),
    ],
)
def test_bad_arrays_get_a_message_with_the_file_and_the_cause(arrays, words, refused, tmp_path):
    message = refused(f"--task={npz(tmp_path, **arrays)}")
    assert words in message and "set.npz" in message


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--task=set.npz:classes=0/5", "no class '5'"),
        ("--task=set.npz:rotation=5", ":rotate=DEGREES"),
        ("--task=set.npz:rotate=nan", "rotate"),
        ("--train_size=1000", "only 28"),
        ("--bases=ang_crs,vectors.npz", "the base vectors takes vectors of 8 features"),
        ("--bases=net.pt", "docs/python.md"),
        ("--out=set.npz", "not a model file"),
    ],
)
def test_bad_requests_on_good_data_are_refused(flag, words, refused, tmp_path):
    npz(tmp_path, x=X, y=Y)
    np.savez(tmp_path / "vectors.npz", x=X[:, 0], y=Y)
    assert words in refused("--task=set.npz", flag)


def test_damaged_files_are_named(refused, tmp_path):
    image = next(write_folder(tmp_path / "photos", X, Y).glob("1/*"))
    for path, task in ((image, "photos"), (npz(tmp_path, x=X, y=Y), "set.npz")):
        path.write_bytes(path.read_bytes()[:60])
        assert f"{path.name} is damaged" in refused(f"--task={task}")


def test_a_huge_array_is_refused_from_its_header(refused, tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 224, 224, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "too large" in refused("--task=huge.npz")


@pytest.mark.parametrize(("name", "descr"), [("x", "<f8"), ("y", "<U900000")])
def test_a_header_that_claims_more_than_its_file_holds_is_refused(name, descr, refused, tmp_path):
    path = npz(tmp_path, **{n: array for n, array in {"x": X, "y": Y}.items() if n != name})
    with zipfile.ZipFile(path, "a") as archive, archive.open(f"{name}.npy", "w") as file:
        header = {"descr": descr, "fortran_order": False, "shape": (10**6, 900)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "claims an array of shape (1000000, 900)" in refused("--task=set.npz")
    flags = ("--mode=predict", "--model=set.npz", "--inputs=set.npz")
    assert "claims an array of shape (1000000, 900)" in refused(*flags)


def test_data_that_would_not_fit_the_budget_is_refused(tmp_path):
    for path in (npz(tmp_path, x=X, y=Y), write_folder(tmp_path / "photos", X, Y)):
        assert Catalog(room=2 * X.nbytes).task(Supplied(path), {}).sizes.train == 28
        with pytest.raises(UserError, match="Raise memory_gb"):
            Catalog(room=2 * X.nbytes - 1).task(Supplied(path), {})


def test_training_starts_by_saying_what_it_read(command, tmp_path):
    npz(tmp_path, x=X[:39] % 17, y=np.array(["cat", "dog"])[Y[:39]])
    reading, classes = command("--task=set.npz", "--dry_run")[2].splitlines()
    assert "39 examples, read as 8x8 grey images with pixels from 0 to 16" in reading
    assert classes.endswith("2 classes: cat (20), dog (19).")


def test_a_link_back_up_duplicates_no_image(tmp_path):
    folder = write_folder(tmp_path / "photos", X, Y)
    (folder / "0" / "all").symlink_to(folder)
    assert sum(len(split.labels) for split in load(folder)[1:]) == len(X)
