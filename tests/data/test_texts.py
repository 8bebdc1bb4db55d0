"""Texts, from a CSV file, a data frame, a Python list and class folders."""

import csv
import dataclasses

import numpy as np
import pandas as pd
import pytest
from user_files import ANY_KIND, decoded, originals

from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.kinds.texts import MAX_CHARACTERS, Texts
from abstraction_jax.data.readers import reading
from abstraction_jax.errors import UserError

TEXT_BASE = frozenset(["texts"])
AWKWARD = [
    "#blessed",
    "=SUM(A1:A9)",
    "007",
    'She said "no",\ntext, call, or write; any | way\n\n# will do',
    "NA",
    "x" * MAX_CHARACTERS,
    "<b>日本語</b> 😀",
    "-1,5",
]
LABELS = ["a", "b"] * 4


def write(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def asked(inputs, **card):
    card = dataclasses.replace(decoded(["up", "down"], [0, 1], kinds=TEXT_BASE).card, **card)
    (examples,) = reading.for_task(card, "new", inputs, None, False).values()
    texts = Texts.checked(card, examples)
    return [texts.original(row) for row in range(len(texts))]


@pytest.mark.parametrize("form", [",", ";", "\t", "frame", "list", "array", "series", "folders"])
def test_every_form_gives_the_same_texts(form, tmp_path):
    x, y = AWKWARD, LABELS
    if form == "folders":
        for row, (text, label) in enumerate(zip(x, y, strict=True)):
            (tmp_path / label).mkdir(exist_ok=True)
            (tmp_path / label / f"{row}.TXT").write_text(f"{text}\n", "utf-8-sig", newline="\r\n")
        x, y = tmp_path, None
    elif form == "frame":
        x, y = pd.DataFrame({"Text": x, "label": y}), None
    elif len(form) == 1:
        rows = [["text", "label"], *zip(x, y, strict=True)]
        x, y = write(tmp_path / "t.csv", rows, delimiter=form), None
    else:
        x = {"list": list, "array": np.array, "series": pd.Series}[form](x)
    data = decoded(x, y, kinds=ANY_KIND)
    found = zip(originals(data), np.array(data.card.classes)[data.labels], strict=True)
    assert dict(found) == dict(zip(AWKWARD, LABELS, strict=True))
    assert (data.card.kind, data.card.shape) == ("texts", ())


@pytest.mark.parametrize("header", [["text"], ["id", "text"]])
def test_no_line_of_a_text_is_taken_for_the_header(header, tmp_path):
    rows = [[row, text][-len(header) :] for row, text in enumerate(AWKWARD)]
    assert asked(write(tmp_path / "t.csv", [header, *rows])) == AWKWARD


def test_other_columns_are_named_but_not_read(tmp_path):
    rows = [["id", "sent", "body", "label"], [1, "2020-01-02", "up", "a"], [2, "", "down", "b"]]
    path = write(tmp_path / "t.csv", rows)
    with pytest.raises(UserError, match=":text=NAME"):
        decoded(path, kinds=ANY_KIND)
    data = decoded(f"{path}:text=Body", kinds=ANY_KIND)
    assert originals(data) == ["up", "down"] == asked(path, text="body")
    assert "Only the texts are read, and not id, sent." in data.describe()


def test_a_column_that_names_where_a_text_came_from_is_no_list_of_files(tmp_path):
    rows = [["filename", "text", "label"], ["mail/7.eml", "up", 0], ["mail/8.eml", "down", 1]]
    assert originals(decoded(write(tmp_path / "t.csv", rows), kinds=ANY_KIND)) == ["up", "down"]


def test_a_column_of_numbers_called_text_stays_a_feature(tmp_path):
    path = write(tmp_path / "t.csv", [["text", "b", "label"], [1.5, 2, "a"], [3, 4, "b"]])
    assert decoded(path, kinds=ANY_KIND).card.columns == ("text", "b")
    assert originals(decoded(path, kinds=TEXT_BASE)) == ["1.5", "3"]


def test_a_folder_of_csv_files_gives_the_splits(tmp_path):
    for split in ("train", "test"):
        write(tmp_path / f"{split}.csv", [["q", "label"], [f"{split} up", 0], [f"{split}!", 1]])
    (tmp_path / "README.txt").write_text("About")
    data = decoded(f"{tmp_path}:text=q", kinds=ANY_KIND).task(Cut("t"), {})
    test = data.test.originals
    found = {name: test.example(row) for row, name in enumerate(test.names)}
    assert found == {"test/0": "test up", "test/1": "test!"}


def test_one_text_has_one_hash_however_it_is_stored():
    data = decoded(["café\nnoir", " cafe\u0301\r\nnoir\n", "cafe\nnoir"], [0, 0, 1], kinds=ANY_KIND)
    first, again, other = data.originals.hashes
    assert first == again != other


def test_half_an_emoji_is_read_as_a_replacement_character():
    assert asked(["cut \ud83d"]) == ["cut \ufffd"]


def test_near_copies_are_grouped_and_other_texts_are_not():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("etaoinshr"), 5)) for _ in range(300)]
    texts = [" ".join(random.choice(words, 40)) for _ in range(60)]
    copies = [texts[0].upper(), texts[1].replace(" ", ", ") + "!", "other" + texts[2][5:]]
    data = decoded(texts + copies, [0, 1] * 31 + [0], kinds=TEXT_BASE)
    assert data.originals.groups.tolist() == [*range(60), 0, 1, 2]


@pytest.mark.parametrize(
    ("x", "kinds", "words"),
    [
        (["up", " \u200b\n"], ANY_KIND, r"example 1 \(from 0\) is an empty text"),
        (pd.Series([None, "up"]), ANY_KIND, r"example 0 \(from 0\) is an empty text"),
        (pd.DataFrame({"text": ["up", np.nan]}), ANY_KIND, "example 1 .* is an empty text"),
        (["up", "x" * (MAX_CHARACTERS + 1)], ANY_KIND, "example 1 .* limit is 100,000 characters"),
        (["up", ["down"]], ANY_KIND, "example 1 .* is a list, among texts"),
        (["lost.wav", "gone.png"], ANY_KIND, "example 0 .* is not an image file or a sound file"),
        (["up", "see shot.png"], ANY_KIND, "mixes texts, such as 'up', and paths, such as 'see s"),
        (["up " * 999, "down"], frozenset(), 'Texts need bases="auto"'),
        (pd.DataFrame({"text": ["up", "down"]}), frozenset(), "Give --bases=auto"),
        (pd.DataFrame({"text": ["up", "down"]}), frozenset(["sounds"]), "Its bases take sounds"),
        (pd.DataFrame({"body": ["up", "down"]}), TEXT_BASE, "has no column 'text', only body"),
    ],
)
def test_bad_texts_are_refused_by_name(x, kinds, words):
    with pytest.raises(UserError, match=words):
        decoded(x, [0, 1], kinds=kinds)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["text", "label"], ["up\nup", "a"], ["", "b"]], "row 4: the text is empty"),
        ([["text", "label"], ["up", 0.5], ["down", 2]], "regression"),
        ([["text", "label"], ["up", "a"], ["down", "b"], ["both", "a|b"]], "several labels"),
        ([["text", "rude", "spam"], ["up", 0, 1], ["both", 1, 1]], "several labels"),
        ([["text", "labels"], ["up", "['a']"], ["both", "['a', 'b']"]], "several labels"),
        (
            [["text", "labels"], ["up", "[0]"], ["down", "[3]"], ["both", "[0, 3]"]],
            "several labels",
        ),
    ],
)
def test_a_bad_csv_file_of_texts_is_refused(rows, words, tmp_path):
    with pytest.raises(UserError, match=words):
        decoded(write(tmp_path / "t.csv", rows), kinds=ANY_KIND)


def test_a_line_of_a_text_is_never_taken_for_the_header(tmp_path):
    texts = ["up", "It lacks:\nimage, label, text, more\nThanks", "down"]
    assert asked(write(tmp_path / "t.csv", [["id", "text"], *enumerate(texts)])) == texts


def test_what_is_for_pictures_is_refused():
    with pytest.raises(UserError, match="image_size would be ignored"):
        decoded(AWKWARD, LABELS, kinds=ANY_KIND, image_size=8)
    with pytest.raises(UserError, match="cannot be rotated"):
        decoded(AWKWARD, LABELS, kinds=ANY_KIND).task(Cut("t", rotate=90), {})


def test_a_text_never_opens_a_file(tmp_path):
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in paths:
        path.write_text("inside")
    assert asked([str(paths[0]), "photo.jpg"]) == [str(paths[0]), "photo.jpg"]
    assert asked(paths) == asked(str(paths[0])) * 2 == ["inside"] * 2
    with pytest.raises(UserError, match=r"give them as pathlib\.Path"):
        asked(list(map(str, paths)))
    with pytest.raises(UserError, match="give even a single text in a list"):
        asked("Where is my card? Note:x=1 " * 99)


def test_texts_without_bases_are_refused_before_any_work(refused, tmp_path):
    write(tmp_path / "t.csv", [["text", "label"], *zip(AWKWARD, LABELS, strict=True)])
    assert "Give --bases=auto" in refused("--task=t.csv")
