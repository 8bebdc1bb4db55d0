"""A stored base keeps the pooling and the preparation of pictures that it was trained with."""

import json
import shutil

import msgspec
import numpy as np
import pretrained_samples as made
import pytest
from samples import REPOSITORY

import abstraction_jax as aj
from abstraction_jax.models.pretrained import opening, pooling

pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")

FORMAT_3 = REPOSITORY / "tests" / "fixtures" / "format_3" / "pretrained"
X, Y = made.stripes(12)
PHOTOS = [made.photo(), made.photo(50, 120)]


def change_the_defaults(monkeypatch):
    other = msgspec.structs.replace(pooling.DEFAULT, depths=2, window=0.6, contrast_floor=0.1)
    monkeypatch.setattr(pooling, "DEFAULT", other)


@pytest.mark.parametrize("kind", ["onnx", "hub"])
def test_a_base_of_format_3_keeps_its_id_and_its_answers(kind, monkeypatch, tmp_path):
    if kind == "hub":
        pytest.importorskip("transformers", reason="Hugging Face bases need the hub extra")
    change_the_defaults(monkeypatch)
    expected = json.loads((FORMAT_3 / "answers.json").read_text())[kind]
    aj.save(aj.load(FORMAT_3 / f"{kind}.npz"), tmp_path / "again.npz")
    for path in (FORMAT_3 / f"{kind}.npz", tmp_path / "again.npz"):
        model = aj.load(path)
        assert model.columns[0].bases[0].id == expected["id"]
        found = aj.predict(model, PHOTOS, cache=False).probabilities
        np.testing.assert_allclose(found, expected["probabilities"], rtol=2e-3)


def test_new_defaults_change_new_bases_and_no_stored_one(monkeypatch, tmp_path):
    net = made.write_classifier(tmp_path / "net.onnx")
    model = aj.train(X, Y, bases=net)
    aj.save(model, tmp_path / "model.npz")
    before = aj.predict(model, PHOTOS, cache=False).probabilities
    change_the_defaults(monkeypatch)
    after = aj.predict(aj.load(tmp_path / "model.npz"), PHOTOS, cache=False).probabilities
    np.testing.assert_array_equal(after, before)
    assert aj.train(X, Y, bases=net).columns[0].bases[0].id != model.columns[0].bases[0].id


def test_a_base_sees_the_edges_unless_it_is_told_to_crop(tmp_path):
    net = made.write_classifier(tmp_path / "net.onnx")
    plain, marked = made.photo(200, 64), made.photo(200, 64)
    marked.paste("red", (0, 0, 10, 64))
    whole, centre = opening.open_network(net), opening.open_network(f"{net}:crop=1")
    assert np.abs(whole.prepare(plain) - whole.prepare(marked)).max() > 1
    np.testing.assert_array_equal(centre.prepare(plain), centre.prepare(marked))


def test_a_hub_base_has_one_id_when_examined_remembered_or_loaded(tmp_path):
    pytest.importorskip("transformers", reason="Hugging Face bases need the hub extra")
    name = f"hf:{FORMAT_3 / 'vit'}"
    examined = opening.open_network(name)
    remembered = opening.open_network(name, [json.loads(json.dumps(examined.summary))])
    aj.save(aj.train(X, Y, bases=name), tmp_path / "model.npz")
    assert examined.id == remembered.id == aj.load(tmp_path / "model.npz").columns[0].bases[0].id


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    model = aj.train(X, Y, bases=made.write_classifier(folder / "net.onnx"), cache=False)
    aj.save(model, folder / "model.npz")
    return folder / "model.npz"


SENSELESS = {
    "absent layer": lambda entry: entry["layers"].update(more=5),
    "huge layer": lambda entry: entry["layers"].update(embedding=10**11),
    "no layers": lambda entry: entry.update(layers={}),
    "unknown kind": lambda entry: entry.update(kind="pickle"),
    "precision": lambda entry: entry.update(precision=8),
    "huge pictures": lambda entry: entry["image_input"].update(height=10**6),
    "no pictures": lambda entry: entry.update(image_input=None),
    "std": lambda entry: entry["image_input"].update(std=[0]),
    "mean": lambda entry: entry["image_input"].update(mean=[float("nan")]),
    "huge batch": lambda entry: entry["signature"][1].__setitem__(0, 10**9),
    "dtype": lambda entry: entry["signature"].__setitem__(2, "object"),
    "input": lambda entry: entry["signature"].__setitem__(0, "absent"),
    "path as digest": lambda entry: entry.update(digest="../../elsewhere"),
}


@pytest.mark.parametrize("change", SENSELESS.values(), ids=SENSELESS)
@pytest.mark.parametrize("is_old", [False, True], ids=["format 4", "format 3"])
def test_a_senseless_entry_is_refused(change, is_old, saved, tmp_path):
    path = made.with_entry(
        FORMAT_3 / "onnx.npz" if is_old else saved, tmp_path / "sent.npz", change
    )
    with pytest.raises(aj.UserError):
        aj.predict(aj.load(path), PHOTOS, cache=False)


def test_a_huge_map_is_refused_before_its_windows_are_made(saved):
    network = opening.open_network(saved.parent / "net.onnx")
    huge = network.scheme.taps[0]._replace(layout=pooling.Layout(10**6, 10**6, 4))
    with pytest.raises(aj.UserError, match="too large to pool"):
        pooling.plan(msgspec.structs.replace(network.scheme, taps=(huge,)))


@pytest.mark.parametrize("source", ["net.onnx", "{folder}/{id}.onnx", "../other/{id}.onnx"])
def test_an_entry_names_no_file_but_a_work_directorys_copy(source, saved, tmp_path):
    source = source.format(folder=tmp_path, id=aj.load(saved).columns[0].bases[0].id)
    (tmp_path / "sent").mkdir()
    (tmp_path / "other").mkdir()
    shutil.copy(saved.parent / "net.onnx", tmp_path / "sent" / source)
    path = made.with_entry(saved, tmp_path / "sent/model.npz", lambda e: e.update(source=source))
    with pytest.raises(aj.UserError, match="names the file"):
        aj.load(path)
