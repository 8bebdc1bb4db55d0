"""Examples are known by their content, so that none is both learned and tested on."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import blobs, read_csv, write_folder
from user_files import decoded, load, npz, task

from abstraction_jax import UserError
from abstraction_jax.data import splitting
from abstraction_jax.data.card import shares_training_examples
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.examples import UNSPLIT
from abstraction_jax.planning.selection import Selection

X, Y = blobs(60)


def images(*splits):
    return {bytes(image) for split in splits for image in split.inputs}


@given(st.lists(st.integers(0, 40), min_size=1, max_size=120), st.sampled_from([0, 3]))
def test_copies_stay_together_and_none_is_lost(groups, folds):
    groups = np.array(groups)
    everything = np.arange(len(groups))
    labels = (groups + (everything % 7 == 0)) % 3  # Some copies disagree.
    rows = splitting.split_rows({UNSPLIT: everything}, labels, 0, 0, folds, groups=groups)
    assert sorted(np.concatenate(list(rows.values()))) == everything.tolist()
    assert sum(len(set(groups[some])) for some in rows.values()) == len(set(groups))


def test_repeated_images_are_copies_and_repeated_rows_are_not():
    data = task(np.concatenate([X, X]), np.concatenate([Y, Y]))
    assert not images(data.test) & images(data.train, data.valid)
    assert not images(data.valid) & images(data.train) and sum(map(len, data[1:])) == 120
    table = task(np.c_[Y, Y], Y)
    assert (len(table.test), table.card.overlap) == (8, 0)


def test_a_copy_is_known_under_any_name_format_caption_or_size(tmp_path):
    def groups(*inputs, **options):
        return decoded(list(inputs), Y[: len(inputs)], **options).originals.hashes.tolist()

    small, large = Image.fromarray(X[0]).resize((80, 80)), Image.fromarray(X[0]).resize((300, 300))
    small.save(tmp_path / "a.jpg")
    Image.open(tmp_path / "a.jpg").convert("RGBA").save(tmp_path / "b.png")
    large.save(tmp_path / "c.jpg")
    large.save(tmp_path / "d.jpg", comment="taken at noon")
    large.rotate(1).save(tmp_path / "e.jpg")
    a, b, c, d, e = found = groups(*sorted(tmp_path.iterdir()))
    assert a == b != c == d != e and groups(*sorted(tmp_path.iterdir()), image_size=8) == found
    for array in (X[:2], X[:2] / 255, np.stack([X[:2]] * 3, axis=1)):
        assert groups(*array) == groups(*map(Image.fromarray, X[:2]))


def test_originals_follow_their_split_at_full_size(tmp_path):
    x, y = blobs(20, shape=(70, 70, 3))
    plain, turned = (load(write_folder(tmp_path, x, y), cut).test for cut in ("", ":rotate=90"))
    some, others = plain.take(np.array([3, 1])).originals, turned.take(np.array([3, 1])).originals
    for row, name in enumerate(some.names):
        np.testing.assert_array_equal(some.example(row), x[int(name[2:5])])
        np.testing.assert_array_equal(others.example(row), np.rot90(x[int(name[2:5])]))
    assert len({*some.fingerprints, *others.fingerprints}) == 4


@pytest.mark.parametrize(("x", "cut"), [(X / 127.5 - 1, ""), (X, ":permute=3")])
def test_an_arrays_pictures_show_what_the_network_gets(x, cut, tmp_path):
    test = load(npz(tmp_path, x=x, y=Y), cut).test
    levels = test.inputs[0] if cut else (test.inputs[0] + 1) * 127.5
    np.testing.assert_allclose(test.originals.example(0), np.repeat(levels, 3, -1), atol=0.01)


def test_a_users_own_overlap_is_kept_and_reported(command, tmp_path):
    npz(tmp_path, x_train=X[:40], y_train=Y[:40], x_test=X[33:], y_test=Y[33:])
    out = command("--task=set.npz", "--arch=NN-8-6", "--max_epochs=1")[1]
    (row,) = read_csv(tmp_path / "workdir" / "results.csv")
    assert (row["test_size"], row["overlap"]) == ("27", "7") and "overlap: 7 test" in " ".join(
        out.split()
    )


def test_no_test_example_is_drawn_from_copies_of_a_given_validation_split(tmp_path):
    data = load(npz(tmp_path, x_train=X, y_train=Y, x_valid=X[:40], y_valid=Y[:40]))
    assert len(data.test) == 8 and not images(data.test) & images(data.valid)


@pytest.mark.parametrize("cut", ["", ":rotate=180"])
def test_a_block_is_not_tested_on_what_its_base_learned(cut, tmp_path):
    write_folder(tmp_path / "before", X[:58], Y[:58])
    write_folder(tmp_path / "after", X, Y)
    job = {"task": f"{tmp_path}/after{cut}", "bases": [tmp_path / "before"], "controls": "scratch"}
    selection = Selection.of(**job)
    block, *rivals = selection.experiments[0].runs
    ours, theirs = (selection.catalog.datasets[run.task] for run in (block, *block.bases))
    learned = {*theirs.train.originals.names, *theirs.valid.originals.names}
    assert len(ours.test) == 8 and not learned & set(ours.test.originals.names)
    assert sum(map(len, ours[1:])) == 60 and [run.task for run in rivals] == [block.task]


def test_a_given_test_split_loses_what_a_base_learned(tmp_path):
    base = decoded(X[50:], Y[50:]).task(Cut("base"), {}, with_test=False).card
    data = decoded(npz(tmp_path, x_train=X[:40], y_train=Y[:40], x_test=X[40:], y_test=Y[40:]))
    assert images(data.task(Cut("new"), {}, bases=[base]).test) == set(map(bytes, X[40:50]))


def test_a_base_that_has_seen_everything_leaves_no_test_and_no_folds():
    data = decoded(X, Y)
    bases = [data.task(Cut("base"), {}, with_test=False).card]
    assert list(map(len, data.task(Cut("new"), {}, bases=bases)[1:])) == [52, 8, 0]
    with pytest.raises(UserError, match="has seen test examples"):
        data.task(Cut("new"), {}, folds=3, bases=bases)


@pytest.mark.parametrize("x", [X, X.reshape(60, -1)])
def test_tasks_know_whether_they_share_training_examples(x):
    first, grown, other = (task(x[rows], Y[rows]).card for rows in np.s_[:30, :32, 30:])
    assert shares_training_examples(first, grown) and not shares_training_examples(first, other)
    older = dataclasses.replace(first, seen=b"")
    assert shares_training_examples(older, first) and not shares_training_examples(older, other)
