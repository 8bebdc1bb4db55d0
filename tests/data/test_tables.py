"""Data frames, other containers, labels and CSV files."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image
from samples import blobs, write_folder
from user_files import decoded, load, prepared

from abstraction_jax import UserError

Y = np.arange(12) % 2
FRAME = pd.DataFrame({"Width": np.arange(12) / 4, "count": np.arange(12) * 100, "wet": Y > 0})
VALUES = FRAME.to_numpy(np.float32)


@pytest.mark.parametrize(
    "x",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype(object),
        FRAME.astype({"count": "category"}),
        FRAME.to_records(index=False),
        FRAME.to_numpy(),
        VALUES.tolist(),
        scipy.sparse.csr_matrix(VALUES),
        scipy.sparse.coo_array(VALUES),
        jnp.asarray(VALUES),
    ],
    ids=lambda x: type(x).__name__,
)
def test_any_container_of_numbers_gives_the_same_features(x):
    np.testing.assert_array_equal(decoded(x, Y).inputs, VALUES, strict=True)


def test_short_floats_and_tensors_with_gradients_are_numbers():
    exact = VALUES[:, [0, 2]]
    np.testing.assert_array_equal(decoded(jnp.asarray(exact, "bfloat16"), Y).inputs, exact)
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(exact, dtype=torch.bfloat16, requires_grad=True)
    np.testing.assert_array_equal(decoded(tensor, torch.tensor(Y)).inputs, exact)


def test_columns_go_by_name():
    card = decoded(FRAME, Y).card
    shuffled = FRAME.assign(note="text")[["wet", "note", "count", "Width"]]
    for x in (shuffled, VALUES, pd.DataFrame(VALUES)):
        np.testing.assert_array_equal(prepared(card, x), VALUES)
    with pytest.raises(UserError, match=r"lacks columns .*: count"):
        prepared(card, FRAME.rename(columns={"count": "n"}))
    with pytest.raises(UserError, match="'wet' twice"):
        prepared(card, FRAME[["Width", "wet", "count", "wet"]])


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (pd.array([1, 2, None] * 4, "Int64"), "example 2 .* a gap"),
        (pd.array([True, None] * 6, "boolean"), "example 1 .* a gap"),
        (["red"] * 12, "'red', not a number"),
        (pd.date_range("2020", periods=12), "not a number"),
    ],
)
def test_gaps_and_text_are_refused_by_column(column, words):
    with pytest.raises(UserError, match=f"column 'odd'.*{words}.*Pipeline"):
        decoded(FRAME.assign(odd=column), Y)


@pytest.mark.parametrize(
    "y",
    [Y.astype(object), pd.Series(Y, dtype="Int8"), pd.Categorical(Y), pd.get_dummies(Y), 1.0 * Y],
)
def test_whole_numbers_of_any_type_are_labels(y):
    data = decoded(VALUES, y)
    assert data.card.classes == (0, 1) and data.labels.tolist() == Y.tolist()


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, "", " ", "nan", "None", "<NA>", "NA"])
@pytest.mark.parametrize("label", ["cat", 3])
def test_a_missing_label_is_refused_however_it_is_spelt(gap, label):
    with pytest.raises(UserError, match=r"example 11 .* is missing"):
        decoded(VALUES, [label] * 11 + [gap])


def test_a_masked_label_is_missing():
    with pytest.raises(UserError, match=r"example 1 .* is missing"):
        decoded(VALUES, np.ma.masked_equal(Y, 1))


def test_quantities_are_refused_but_many_small_classes_are_not():
    random = np.random.default_rng(0)
    x = random.random((400, 2))
    for y in (random.random(400), random.integers(20, 350, 400)):
        with pytest.raises(UserError, match="regression"):
            decoded(x, y)
    assert len(decoded(x, np.arange(400) // 2).card.classes) == 200


def test_paths_and_pil_images_are_read_as_their_folder_is(tmp_path):
    x, _ = blobs(12, shape=(8, 8, 3))
    y = np.sort(Y)
    paths = sorted(write_folder(tmp_path, x, y).glob("*/*"))
    palettes = [Image.frombytes("P", (8, 8), bytes(range(64))) for _ in x]
    for picture, colours in zip(palettes, x, strict=True):
        picture.putpalette(colours.tobytes())
    expected = decoded(tmp_path)
    for given in (paths, pd.Series(map(str, paths)), list(map(Image.open, paths)), palettes):
        data = decoded(given, y)
        np.testing.assert_array_equal(data.inputs, expected.inputs)
        np.testing.assert_array_equal(data.originals.hashes, expected.originals.hashes)
    with pytest.raises(UserError, match=r"example 1 .* is not an image file"):
        decoded([paths[0], "lost.png"], [0, 1])


TABLE = FRAME.assign(label=np.array(["a b", "c"])[Y])


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(index=False),
        TABLE.to_csv(),
        TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        TABLE.to_csv(index=False, decimal=","),
        TABLE.assign(count=TABLE["count"].map("{:,}".format)).to_csv(index=False, sep="\t"),
        "\ufeffMeasurements, 2020\n\n"
        + TABLE.to_csv(index=False).replace("True", "TRUE")
        + ",,,\n",
        TABLE[:5].to_csv(index=False) + TABLE[5:].to_csv(index=False),
    ],
)
def test_a_csv_file_as_spreadsheets_save_it_gives_the_frames_data(text, tmp_path):
    (tmp_path / "t.csv").write_text(text, newline="")
    data = decoded(tmp_path / "t.csv")
    assert (data.card.columns, data.card.classes) == (("Width", "count", "wet"), ("a b", "c"))
    np.testing.assert_array_equal(data.inputs, VALUES)


def test_a_csv_file_for_prediction_needs_only_the_tasks_columns(tmp_path):
    FRAME.assign(id="x")[["id", "wet", "count", "Width"]].rename(columns=str.upper).to_csv(
        tmp_path / "new.csv"
    )
    np.testing.assert_array_equal(prepared(decoded(FRAME, Y).card, tmp_path / "new.csv"), VALUES)


def test_another_column_may_hold_the_classes(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    card = load(tmp_path / "t.csv", ":label=wet").card
    assert (card.name, card.columns, card.classes) == ("t", ("Width", "count"), (0, 1))


def test_a_list_of_images_may_give_its_splits(tmp_path):
    x, y = blobs(12)
    write_folder(tmp_path / "photos", x, y)
    paths = [f"photos\\{label}\\{row:03}.png" for row, label in enumerate(y)]
    splits = ["Train"] * 8 + ["val"] * 2 + ["test"] * 2
    pd.DataFrame({"path": paths, "by": "me", "label": y, "split": splits}).to_csv(
        tmp_path / "l.csv"
    )
    data = load(tmp_path / "l.csv")
    assert sorted(data.test.originals.names) == ["photos/0/010.png", "photos/1/011.png"]
    assert sorted(map(bytes, data.valid.inputs)) == sorted(map(bytes, x[8:10]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b,label\n1,2,x\n1,,y\n", "row 3: the column 'b' is empty"),
        ("a,b,label\n1,red,x\n", "'b' has 'red', not a number. Fill gaps and encode text"),
        ("a,b,label\n1,2,x\n1,2,N/A\n", "row 3: the label is missing"),
        ("a,b,label\n1,2,0.5\n", "regression"),
        ("a,b,kind\n1,2,x\n", "t.csv:label=NAME"),
        ("a;b;label\n1,250;2;x\n", "'1,250' could have decimals or thousands"),
        ("a;b;label\n1,5;2.5;x\n", "'b' has '2.5'"),
        ("a,a,label\n1,2,x\n", "'a' twice"),
        ("a,b,label\n", "no rows"),
        ("1,2,0\n3,4,1\n", "no header"),
        ("a,label,split\n1,x,later\n", "row 2: the split is 'later'"),
        ("path,label\nlost.png,x\n", "row 2: there is no file 'lost.png'"),
        ('a,label\n1,"x\n2,y\n3,y\n', "row 2 opens a quote"),
        ('a,label\n1,"x\n2,y\n3,"y\n4,x\n', "row 2 opens a quote"),
        ("id,label\n1,x\n2,y\n", "neither images nor columns of numbers"),
        ("\n", "no header"),
    ],
)
def test_a_bad_csv_file_is_refused_with_the_place(text, words, refused, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert words in refused("--task=t.csv")
