"""Lists of images, as Kaggle, Roboflow, Label Studio and Hugging Face write them."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import blobs, write_folder
from user_files import decoded, prepared

from abstraction_jax import UserError

X, Y = blobs(6)
PETS = np.array(["cat", "dog"])[Y]
LABEL_STUDIO = "annotation_id,annotator,choice,created_at,id,image,lead_time"


def save(folder, name="{row} a.png", images=X):
    paths = [folder / name.format(row=row) for row in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


def write(path, header, layout):
    rows = (
        layout.format(row=row, pet=pet, cat=int(pet == "cat"), dog=int(pet == "dog"))
        for row, pet in enumerate(PETS)
    )
    path.write_text("\n".join([header, *rows, ""]))
    return path


def assert_pets(data, times=1):
    np.testing.assert_array_equal(data.inputs[..., 0], np.concatenate([X] * times))
    assert np.array(data.card.classes)[data.labels].tolist() == PETS.tolist() * times


@pytest.mark.parametrize(
    ("stored", "header", "layout"),
    [
        ("{row}.png", "file_name,label", "{row}.png,{pet}"),
        ("{row}.png", ",Foto,Tier", "{row},{row}.png,{pet}"),
        ("#{row}.png", "kind,shot", "{pet},#{row}.png"),
        ("{row}.png", "mask,filename,width,class", "m{row}.png,{row}.png,8,{pet}"),
        ("{row}.png", "filename, cat, dog", "{row}.png, {cat}, {dog}"),
        ("train/{row}.png", "id,label", "{row},{pet}"),
        ("train/f{row}.png", "id_code,breed", "f{row},{pet}"),
        ("train/train/{row}.png", "age,image_id,label", "7,{row}.png,{pet}"),
        ("images/x.{row}.png", "image_id,cat,dog", "x.{row},{cat},{dog}"),
        ("a/{row}.png", "image,label", "C:\\Users\\me\\a\\{row}.png,{pet}"),
        ("{row} a.png", "url,label", "https://example.org/b/{row}%20a.png?size=2,{pet}"),
        ("{row}.png", LABEL_STUDIO, "{row},1,{pet},2024,{row},/data/upload/1/0a1b2c3d-{row}.png,2"),
        ("a/{row}.png", "image,choice", "/data/local-files/?d=a%2F{row}.png,{pet}"),
    ],
)
def test_a_list_trains_as_it_is_and_so_does_its_folder(stored, header, layout, tmp_path):
    save(tmp_path, stored)
    path = write(tmp_path / "list.csv", header, layout)
    assert_pets(decoded(tmp_path))
    assert_pets(data := decoded(path))
    np.testing.assert_allclose(255 * prepared(data.card, path)[..., 0], X, atol=1e-3)


def test_each_split_folder_may_have_its_list(tmp_path):
    for split in ("train", "valid", "test"):
        save(tmp_path / split)
        write(tmp_path / split / "_classes.csv", "filename, cat, dog", "{row} a.png, {cat}, {dog}")
    assert_pets(data := decoded(tmp_path), times=3)
    assert list(data.given) == ["train", "valid", "test"]


def test_ids_that_occur_in_two_folders_are_never_mixed_up(tmp_path):
    paths = save(tmp_path, "train/{row}.png")
    save(tmp_path, "test/{row}.png", 255 - X)
    assert_pets(decoded(train := write(tmp_path / "trainLabels.csv", "id,label", "{row},{pet}")))
    with pytest.raises(UserError, match=r"'0' may be .*test/0.png or .*train/0.png"):
        decoded(write(tmp_path / "labels.csv", "id,label", "{row},{pet}"))
    with pytest.raises(UserError, match=r"Give the one .*labels.csv, .*trainLabels.csv"):
        decoded(tmp_path)
    paths[3].unlink()
    with pytest.raises(UserError, match="row 5: there is no file '3'"):
        decoded(train)


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    save(tmp_path, "dog/{row}.png")
    for folder, words in (("", "no file 'cat/0.png'"), ("/content/", "only .*dog/0.png is found")):
        (tmp_path / "l.csv").write_text(f"path,label\n{folder}cat/0.png,a\n{folder}dog/0.png,b\n")
        with pytest.raises(UserError, match=words):
            decoded(tmp_path / "l.csv")


def test_a_table_of_features_stays_one_beside_numbered_images(tmp_path):
    save(tmp_path, "{row}.png")
    table = write(tmp_path / "t.csv", "id,size,label", "{row},{row}.5,{pet}")
    assert decoded(table).card.columns == ("size",)


@pytest.mark.parametrize(
    ("header", "layout", "words"),
    [
        ("image,label", "https://example.org/x{row}.png,{pet}", "CSV file's folder or below"),
        ("image,dx,age", "{row}.png,{pet},7", "list.csv:label=NAME"),
        ("file_name,text", "{row}.png,photo {row}", "list.csv:label=NAME"),
        ("image,cat,indoors", "{row}.png,{cat},1", r"\d.png has several labels \(cat, indoors\)"),
        ("image,cat,fox", "{row}.png,{cat},0", r"\d.png is missing its label"),
        ("image,label", "0.png,{pet}", "0.png has several labels"),
    ],
)
def test_a_list_that_cannot_be_used_gets_advice_that_fits(header, layout, words, tmp_path):
    save(tmp_path, "{row}.png")
    with pytest.raises(UserError, match=words):
        decoded(write(tmp_path / "list.csv", header, layout))


def test_no_row_of_a_list_is_taken_for_its_header_or_a_comment(tmp_path):
    save(tmp_path, "#{row}.png")
    card, path = decoded(X, Y).card, tmp_path / "new.csv"
    for header, layout in (("shot", "#{row}.png"), (",shot,2024", "{row},#{row}.png,x")):
        assert len(prepared(card, write(path, header, layout))) == 6
    for first, layout in (("#0.png", "#{row}.png"), ("#0", "#{row}")):
        with pytest.raises(UserError, match="no header row"):
            prepared(card, write(path, first, layout))


def test_class_folders_are_read_unless_a_list_says_otherwise(tmp_path):
    write_folder(tmp_path / "pets", X, Y, ["car", "train"])
    (tmp_path / "pets" / "notes.csv").write_text("author,year\nme,2024\n")
    assert decoded(tmp_path / "pets").card.classes == ("car", "train")
    save(tmp_path / "set" / "part1", "{row}.png")
    (tmp_path / "set" / "part2").mkdir()
    (tmp_path / "set" / "part1" / "5.png").rename(tmp_path / "set" / "part2" / "5.png")
    assert_pets(decoded(write(tmp_path / "set" / "list.csv", "id,label", "{row},{pet}")))
    with pytest.raises(UserError, match=r"list.csv gives other classes than the folders"):
        decoded(tmp_path / "set")


@pytest.mark.parametrize(
    "cell",
    [
        str,
        lambda path: path,
        Image.open,
        lambda path: {"bytes": path.read_bytes(), "path": "gone.png"},
        lambda path: {"bytes": None, "path": str(path)},
    ],
)
def test_a_data_frame_may_hold_paths_or_images(cell, tmp_path):
    frame = pd.DataFrame({"id": range(6), "img": list(map(cell, save(tmp_path))), "label": PETS})
    for given in ((frame,), (frame[["img"]], PETS), (frame["img"], PETS)):
        assert_pets(data := decoded(*given))
    assert len(prepared(data.card, frame.drop(columns="label"))) == 6


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("image_id", ["a", "b"], "A data frame needs their whole paths"),
        ("image", ["a", "b"], "needs its folder and its suffix"),
        ("image", [{"bytes": b"no"}] * 2, r"example 0 \(from 0\) is damaged"),
    ],
)
def test_a_data_frame_whose_images_are_not_found_gets_advice(name, cells, words):
    with pytest.raises(UserError, match=words):
        decoded(pd.DataFrame({name: cells, "label": ["cat", "dog"]}))
