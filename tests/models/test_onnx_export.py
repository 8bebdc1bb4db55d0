"""Exported files, run by ONNX Runtime on inputs that are prepared as their metadata says."""

import json

import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image, ImageCms
from samples import blob_dataset, blobs, problem, untrained

import abstraction_jax as aj
from abstraction_jax.models.architecture import Architecture

onnxruntime = pytest.importorskip("onnxruntime", reason="exporting needs the onnx extra")
pytest.importorskip("jax2onnx", reason="exporting needs the onnx extra")


def test_every_kind_of_column_and_every_task_is_in_one_file(command, tmp_path):
    data = blob_dataset()
    kinds = (
        Architecture.parse("NN-8-6", bagging=2, activation="parametric"),
        Architecture.parse("CNN-3-3-3-4", window=2, stride=2),  # Down to an odd side.
        Architecture.parse("RBF-6"),
    )
    x, y = blobs(60, shape=(12, 12, 3))
    bases = [each.models(each.start())[0] for each in (problem(arch, data) for arch in kinds)]
    model = aj.train(x, y, name="images", bases=bases, arch="BA-4-4", max_epochs=1)
    aj.save(model, "model.npz")
    assert command("--mode=export", "--model=model.npz", "--out=model.onnx")[::2] == (0, "")

    pictures = [Image.fromarray(image) for image in x[:3]]
    found = made.exported_answers("model.onnx", pictures)
    assert list(found) == model.tasks
    np.testing.assert_allclose(
        found["images"], aj.predict(model, pictures).probabilities, atol=1e-4
    )
    session = onnxruntime.InferenceSession("model.onnx")
    assert len(session.get_inputs()) == 2
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"])["images"] == [0, 1]

    with pytest.raises(aj.UserError, match="which the new model lacks"):
        aj.export(model, "model.onnx", task="images")


def test_an_onnx_base_is_embedded_and_never_overwritten(tmp_path):
    base = made.write_classifier(tmp_path / "net.onnx")
    model = aj.train(*made.stripes(12), bases=f"{base}:order=bgr:crop=0.8")
    with pytest.raises(aj.UserError, match="not a model that was exported here"):
        aj.export(model, base)
    aj.export(model, tmp_path / "model.onnx")
    base.unlink()
    pictures = [made.photo(), made.photo(70, 90)]
    expected = aj.predict(model, pictures).probabilities
    np.testing.assert_allclose(
        made.exported_answers(tmp_path / "model.onnx", pictures)["task"], expected, atol=1e-3
    )


def test_a_graph_that_answers_otherwise_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("jax.nn.softmax", lambda logits: logits)
    with pytest.raises(aj.UserError, match="differ from the model's"):
        aj.export(untrained("NN-4", blob_dataset()), tmp_path / "model.onnx")
    assert not list(tmp_path.glob("*.onnx"))


def test_an_export_replaces_only_one_of_the_same_tasks(tmp_path):
    base, path = made.write_classifier(tmp_path / "net.onnx"), tmp_path / "model.onnx"
    (x, y), (other, _) = made.stripes(36), made.stripes(12, seed=1)
    first = aj.train(x[:12], y[:12], bases=base)
    aj.export(first, path)
    hashes = np.frombuffer(first.columns[0].task.seen, "<u8")
    forms = [form for h in hashes for form in (h.tobytes(), b"%d" % h, b"%x" % h)]
    assert len(hashes) == 12 and not any(form in path.read_bytes() for form in forms)

    with pytest.raises(aj.UserError, match="class '0' in the task"):
        aj.export(aj.train(x[:12], y[:12] + 1, bases=base), path)
    unrelated = aj.train(other, y[:12], bases=base)
    with pytest.raises(aj.UserError, match="other examples"):
        aj.export(unrelated, path)
    before = path.read_bytes()
    aj.export(aj.train(x, y, bases=base), path)
    assert path.read_bytes() != before


def test_the_manuals_recipe_sees_a_picture_as_the_model_does(tmp_path):
    base = made.write_classifier(tmp_path / "net.onnx")
    x = np.stack([np.roll(made.photo(), shift, axis=1) for shift in range(0, 84, 7)])
    model = aj.train(x, np.arange(12) // 4, bases=base)
    aj.export(model, tmp_path / "model.onnx")

    photo = made.photo(80, 50)
    grey, ink = photo.convert("L"), Image.new("RGBA", photo.size)
    ink.putalpha(grey)
    indexed = photo.quantize(4)
    indexed.info["transparency"] = 0
    deep = Image.fromarray(np.uint16(grey) * 200 + 7)
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = photo.copy()  # Its profile has red and green in each other's place.
    swapped.info["icc_profile"] = b"rXYZ".join(
        part.replace(b"rXYZ", b"gXYZ") for part in srgb.split(b"gXYZ")
    )
    pictures = [ink, ink.convert("LA"), indexed, deep, grey, photo.convert("CMYK"), swapped]
    expected = aj.predict(model, pictures).probabilities
    found = made.exported_answers(tmp_path / "model.onnx", pictures)["task"]
    assert np.abs(expected[-1] - expected[-2]).max() > 0.02
    np.testing.assert_allclose(found, expected, atol=5e-3)
