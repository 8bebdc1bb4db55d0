"""Near copies and the user's groups stay together, and what a base has learned is never scored."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from samples import blobs
from user_files import decoded

import abstraction_jax as aj
from abstraction_jax.data import groups
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData

RANDOM = np.random.default_rng(0)


def scenes(count):
    noise = np.random.default_rng(1).integers(0, 256, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(each).resize((96, 96), Image.Resampling.BICUBIC) for each in noise]


def recompressed(picture):
    file = io.BytesIO()
    picture.resize((50, 50)).save(file, "JPEG", quality=60)
    return Image.open(file).convert("RGB")


def next_frame(picture):
    return picture.crop((2, 1, 96, 95)).point(lambda level: 0.9 * level)


def groups_of(x, y):
    return decoded(x, y).originals.groups


@pytest.mark.parametrize("copy", [recompressed, next_frame, ImageOps.mirror])
def test_a_near_copy_joins_its_picture_and_no_other(copy):
    pictures, y = scenes(40), np.arange(50) % 2
    data = decoded(pictures + [copy(each) for each in pictures[:10]], y)
    found = data.originals.groups
    assert len(set(found[:40])) == 40 and found[40:].tolist() == found[:10].tolist()
    assert "near copies of other examples: 10" in " ".join(data.describe())
    splits = [set(split.groups) for split in data.task(Cut("task"), {})[1:]]
    assert all(splits) and sum(map(len, splits)) == 40


def test_examples_that_only_look_like_their_class_are_not_copies():
    assert len(set(groups_of(*blobs(200)))) == 200


def test_a_set_that_is_searched_in_parts_gives_the_same_groups_in_any_order(monkeypatch):
    monkeypatch.setattr(groups, "_COMPARED_AT_ONCE", 100)
    x = RANDOM.normal(size=(200, 32)).repeat(2, axis=0) + RANDOM.normal(0, 0.01, (400, 32))
    y, order = np.arange(400) // 2 % 2, RANDOM.permutation(400)
    found, shuffled = groups_of(x, y), groups_of(x[order], y[order])
    assert len(set(found)) == len(set(zip(found[order], shuffled, strict=True))) == 200


def test_rows_are_copies_only_where_chance_cannot_explain_them():
    y = np.arange(120) // 4 % 2
    assert len(set(groups_of(RANDOM.normal(size=(30, 6)).repeat(4, axis=0), y))) == 30
    assert len(set(groups_of(RANDOM.integers(0, 2, (120, 4)), y))) == 120


def test_named_groups_are_never_divided_and_widen_the_interval():
    patients = np.arange(200) // 10
    x = RANDOM.normal(size=(20, 8))[patients] + RANDOM.normal(0, 0.1, (200, 8))
    y = RANDOM.permutation(20)[patients] % 2
    plain, grouped = (
        aj.inspect(aj.train(x, y, arch="NN-8", groups=g))[0] for g in (None, patients)
    )
    assert plain.errors["validation"] < 10 and np.ptp(grouped.interval) > 2 * np.ptp(plain.interval)
    with pytest.raises(aj.UserError, match="one value for each example"):
        aj.train(x, y, groups=patients[1:])


def test_copies_with_different_labels_are_named():
    x, y = blobs(20)
    notes = decoded(np.concatenate([x, x[3:4]]), np.append(y, 0)).describe()
    assert "Copies with different labels: 1, such as 3 and 20." in notes


@pytest.mark.parametrize("settings", [{}, {"arch": "BA-0-4", "max_epochs": 2}])
def test_no_error_rests_on_the_rows_that_a_base_has_learned(settings):
    x, y = RANDOM.normal(size=(300, 8)), RANDOM.integers(0, 2, 300)
    base = aj.train(x[:200], y[:200], arch="NN-8-8", max_epochs=2)
    relabelled = aj.inspect(aj.train(x[:200], 1 - y[:200], bases=base, **settings))[-1]
    assert not relabelled.errors and "no estimate" in relabelled.headline
    grown = aj.train(x, y, bases=base, **settings).columns[-1].stated
    assert grown.examples == 100 if not settings else 0 < grown.examples < 25
    with pytest.raises(aj.UserError, match="learned from 200 of these examples"):
        aj.BlockClassifier(bases=base, **settings).fit(x, y)
    assert aj.evaluate(base, x, y).left_out == 200


def test_a_long_clip_is_one_group():
    shifts = RANDOM.integers(0, 4, (80, 2))
    frames = [each.crop((x, y, x + 92, y + 92)) for each in scenes(6) for x, y in shifts.tolist()]
    frames = [np.asarray(each.resize((32, 32))) * RANDOM.uniform(0.9, 1) for each in frames]
    found = groups_of(np.uint8(frames), np.arange(480) // 80 % 2)
    assert found.tolist() == (np.arange(480) // 80).tolist()


def test_copies_are_found_among_wide_sparse_rows():
    rows = np.float32(RANDOM.random((100, 2000)) < 0.01)
    assert len(set(groups_of(np.vstack([rows, rows]), np.arange(200) % 2))) == 100


@pytest.mark.parametrize("patient", range(8))
def test_a_class_that_is_one_group_trains_whoever_shares_it(patient):
    patients = np.r_[:8, [patient] * 10, 100:120]
    x, y = RANDOM.normal(size=(38, 4)), np.repeat([0, 1, 2], [8, 10, 20])
    data = UserData.decode("x", reading.for_training(x, y, patients, None, frozenset(), np.inf))
    assert np.sum(data.task(Cut("task"), {}).train.labels == 1) == 10


def test_evaluation_leaves_out_near_copies_of_what_was_learned():
    x = RANDOM.normal(size=(40, 20)).repeat(2, axis=0) + RANDOM.normal(0, 0.002, (80, 20))
    y = np.arange(80) // 2 % 2
    assert aj.evaluate(aj.train(x[:60:2], y[:60:2], arch="KERNEL"), x, y).left_out == 60


def test_a_base_recognises_its_table_without_the_names_of_its_columns():
    x, y = RANDOM.normal(size=(60, 12)), np.arange(60) % 2
    base = aj.train(pd.DataFrame(x).add_prefix("x"), y, valid=(x, y), arch="NN-8-8", max_epochs=2)
    assert "no estimate" in aj.inspect(base)[0].headline  # It was stopped on its training rows.
    with pytest.raises(aj.UserError, match="learned from 60"):
        aj.train(x, y, bases=base, only_new=True)


def test_folds_are_pooled_although_there_are_groups(tmp_path, without_plots):
    x, y = RANDOM.normal(size=(60, 3)), np.arange(60) % 2
    table = pd.DataFrame(x).add_prefix("x").assign(label=y, patient=np.arange(60) // 3)
    table.to_csv(tmp_path / "t.csv", index=False)
    task = f"{tmp_path / 't.csv'}:group=patient"
    rows = aj.run(tmp_path / "work", task=task, arch="LINEAR", folds=3).rows
    assert [row.fold for row in rows] == [1, 2, 3] and sum(row.test_size for row in rows) == 60
