"""Which columns and rows of a table are read, and which labels are one class."""

import numpy as np
import pandas as pd
import pytest
from samples import blobs, write_folder
from user_files import decoded, load, prepared

from abstraction_jax import UserError
from abstraction_jax.data.readers import reading
from abstraction_jax.data.readers.tables import Request

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(200, 2)).round(3), columns=["a", "b"])
TABLE["label"] = np.repeat(["no", "yes"], 100)
VALUES = TABLE[["a", "b"]].to_numpy(np.float32)


@pytest.fixture
def csv(tmp_path):
    def write(content):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "t.csv").write_text(text)
        return tmp_path / "t.csv"

    return write


def classes_of(labels, csv):
    rows = "".join(f'{row}.5,"{label}"\n' for row, label in enumerate(labels))
    return decoded(csv(f"a,label\n{rows}")).card.classes


@pytest.mark.parametrize("name", ["Unnamed: 0", "Id", "index", "PassengerId", "ticket"])
@pytest.mark.parametrize("share", [1, 0.4], ids=["shuffled", "filtered"])
@pytest.mark.parametrize("start", [0, 2_024_000_001])
def test_a_column_that_counts_rows_is_left_out(name, share, start, csv):
    table = TABLE.assign(**{name: start + np.arange(200)}).sample(frac=share, random_state=0)
    for data in (decoded(csv(table)), decoded(table), decoded(table, table["label"])):
        np.testing.assert_array_equal(data.inputs, VALUES[table.index])
        assert data.describe()[-1].endswith(f"left out: {name}.")
        np.testing.assert_array_equal(prepared(data.card, table), data.inputs)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Unnamed: 0", np.arange(200) % 20),
        ("sample_id", np.arange(200) * 977),
        ("ID", [f"s{row}" for row in range(200)]),
    ],
)
def test_a_column_that_names_rows_is_left_out_and_noted_once(name, cells, csv):
    data = decoded(csv(TABLE.assign(**{name: cells}, split=["train", "test"] * 100)))
    assert data.card.columns == ("a", "b") and "".join(data.describe()).count(name) == 1


def test_measurements_are_not_taken_for_counters(csv):
    random = np.random.default_rng(1)
    table = TABLE.assign(
        index=1 + random.random(200),
        shop_id=np.arange(200) % 5,
        age=np.sort(random.integers(18, 90, 200)),
        price=random.choice(100_000, 200, replace=False),
        acid=random.integers(0, 1000, 200),
    )
    for given in (table, csv(table)):
        assert decoded(given).card.columns == ("a", "b", "index", "shop_id", "age", "price", "acid")


def test_a_task_that_learned_from_an_id_still_reads_it():
    found = reading.collect("new", TABLE.assign(id=range(200)), None, Request(False, ("id", "b")))[
        "all"
    ]
    np.testing.assert_array_equal(found.inputs, np.c_[range(200), VALUES[:, 1]])


def test_columns_can_be_left_out(csv):
    path = csv(TABLE.assign(**{"Note": 'two\nlines, "quoted"', "km/h": 0.5}))
    assert load(path, ":ignore=note/km_h").card.columns == ("a", "b")
    np.testing.assert_array_equal(decoded(f"{path}:ignore=a/Note/km_h").inputs, VALUES[:, 1:])
    with pytest.raises(UserError, match=r"no column 'nota'.*Did you mean note"):
        load(path, ":ignore=nota")


def test_groups_follow_their_rows_and_are_no_feature(csv):
    table = TABLE.assign(patient=np.arange(200) // 8, split=["train", "test"] * 100)
    test = reading.collect("x", f"{csv(table)}:group=Patient:name=n", None, Request(True))["test"]
    assert test.columns == ("a", "b")
    assert test.groups.tolist() == [str(row // 8) for row in range(1, 200, 2)]
    assert test.take(np.array([99, 0])).groups.tolist() == ["24", "0"]
    with pytest.raises(UserError, match="row 3: the group is missing"):
        decoded(f"{csv(TABLE.assign(patient=['p', None] * 100))}:group=patient")


def test_options_that_would_have_no_effect_are_refused(csv, tmp_path):
    with pytest.raises(UserError, match="not a CSV file"):
        decoded(f"{tmp_path}:group=patient")
    with pytest.raises(UserError, match="only data to train on can be cut"):
        prepared(decoded(TABLE).card, f"{csv(TABLE)}:classes=no")


def test_numbered_columns_keep_their_order_and_go_by_name():
    frame = pd.DataFrame(np.random.default_rng(2).random((200, 3), np.float32))
    mixed, expected = frame[[2, 0, 1]], frame.to_numpy()[:, [2, 0, 1]]
    data = decoded(mixed, TABLE["label"])
    np.testing.assert_array_equal(data.inputs, expected)
    for new in (mixed, frame, expected):
        np.testing.assert_array_equal(prepared(data.card, new), expected)
    np.testing.assert_array_equal(prepared(decoded(frame, TABLE["label"]).card, mixed), frame)
    np.testing.assert_array_equal(prepared(decoded(expected, TABLE["label"]).card, mixed), expected)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a,b\n1,2\n,\n3,4\n", 3),
        ("a,b\n1,2\n,\n", 3),
        ("a,b\n1,2\n#N/A,\n3,4\n", 3),
        ("a,b\n1,2\n3,4\na,b\n5,6\n", 4),
        ("a\n1\n\n3\n", 3),
        ('a\n1\n""\n3\n', 3),
    ],
)
def test_a_row_that_cannot_be_answered_is_refused_and_never_skipped(text, line, csv):
    with pytest.raises(UserError, match=f"row {line}: the column 'a'"):
        reading.collect("new", csv(text), None, Request(False, ("a",)))


def test_line_breaks_in_quotes_and_blank_lines_shift_no_answer(csv):
    text = 'note,"Width\n(cm)",b\n"# one,\ntwo, three",1,2\n\nnote,3,4\n\n\n'
    found = reading.collect("new", csv(text), None, Request(False, ("b", "Width (cm)")))["all"]
    assert found.inputs.tolist() == [[2, 1], [4, 3]]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "10", "1,000"], ("1", "1,000", "10")),
        (["1", "100", "1,100"], ("1", "1,100", "100")),
        (["01", "1", "1e0"], ("01", "1", "1e0")),
        (["1.0", "1.10", "1.1", "x"], ("1.0", "1.1", "1.10", "x")),
        (["1.0", "2.0"], (1, 2)),
        (["TRUE", "True", "false"], (0, 1)),
        (["rose ", "\xa0rose", "iris"], ("iris", "rose")),
        (["a", "A", "A-", "A+"], ("A", "A+", "A-", "a")),
        (["hot dog", "dog", "[0, 5]"], ("[0, 5]", "dog", "hot dog")),
    ],
)
def test_distinct_labels_stay_distinct(labels, classes, csv):
    assert classes_of(labels, csv) == classes


@pytest.mark.parametrize("labels", [["1", "1.000"], ["1", "true"], ["0", "-0"]])
def test_two_spellings_of_a_number_are_refused(labels, csv):
    with pytest.raises(UserError, match="If they are one class, write them alike"):
        classes_of(labels, csv)


@pytest.mark.parametrize(
    "retyped", ["SEA LION", "sea  lion", "sea_lion", "sea lion.", "\uff53ea lion"]
)
def test_a_retyped_label_is_refused_on_every_route(retyped, csv, tmp_path):
    names, (x, y) = ["sea lion", "seal", retyped], blobs(9)
    labels = np.array(names)[np.arange(9) % 3]
    table = TABLE[:9].assign(label=labels, split=["train", "train", "test"] * 3)
    folder = write_folder(tmp_path / "photos", x, np.arange(len(y)) % 3, names)
    for given in ((x, labels), (table,), (csv(table),), (folder,)):
        with pytest.raises(UserError, match=r"has the labels .*'sea lion'"):
            decoded(*given)


@pytest.mark.parametrize(
    "labels",
    [
        [[1, 0], [0, 1], [1, 1]],
        [["cat"], ["dog"], ["cat", "dog"]],
        pd.Series(["cat", "dog", {"cat", "dog"}]),
        *(["cat", "dog", f"cat{mark}dog"] for mark in ("|", ", ", ";", " ")),
        ["cat", "dog", '{"choices": ["cat", "fox"]}'],
    ],
)
def test_several_labels_for_one_example_are_refused(labels):
    with pytest.raises(UserError, match=r"example 2 \(from 0\) has several labels"):
        decoded(VALUES[:3], labels)
