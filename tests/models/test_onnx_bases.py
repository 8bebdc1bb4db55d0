"""ONNX files as bases. They are quick, so they also stand for pretrained bases in general."""

import shutil

import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image
from samples import blobs, read_csv, run_process, write_folder

import abstraction_jax as aj
from abstraction_jax.data.dataset import Split
from abstraction_jax.execution.slurm import requests
from abstraction_jax.models.pretrained import network, opening
from abstraction_jax.models.pretrained.onnx_model import OnnxModel
from abstraction_jax.planning.selection import Selection
from abstraction_jax.store import pretrained
from abstraction_jax.store.workdir import Store

pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")

X, Y = made.stripes(12)
NEW, TRUTH = made.stripes(8, seed=1)
JOB = ("--task=photos", "--bases=net.onnx", "--image_size=32")


@pytest.fixture
def net(tmp_path):
    made.photo_folder(tmp_path / "photos")
    return made.write_classifier(tmp_path / "net.onnx")


@pytest.fixture
def pictures(monkeypatch):
    """Has an entry for each picture that a base has been run on."""
    seen, prepare = [], OnnxModel.prepare
    monkeypatch.setattr(OnnxModel, "prepare", lambda *given: seen.append(1) or prepare(*given))
    return seen


def layers_of(name, images=X):
    return opening.open_network(name).activations(Split(images, Y[: len(images)]), {})


def test_its_inner_layers_are_found_and_pooled(net):
    mean, std = made.IMAGENET
    block, last = made.classifier_maps((X / 255 - mean) / std)
    found = layers_of(net)
    expected = {
        "layer2/7x7": made.grid(block, 7, contrast=True),
        "layer2/3x3": made.grid(block, 3),
        "layer2/mean": block.mean(axis=(1, 2)),
        "layer4/3x3": made.grid(last, 3),
        "embedding": last.mean(axis=(1, 2)),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=2e-3, atol=2e-3, err_msg=name)
    assert list(found)[-1] == "embedding"


def test_its_preprocessing_can_be_stated(net):
    name = f"{net}:white=255:mean=1/2/3:std=50:order=bgr:crop=0.5"
    large = np.pad(X, [(0, 0), (32, 32), (32, 32), (0, 0)])
    _, last = made.classifier_maps((X[..., ::-1] - np.array([1, 2, 3])) / 50)
    np.testing.assert_allclose(layers_of(name, large)["embedding"], last.mean((1, 2)), atol=1e-3)
    assert opening.open_network(name).id != opening.open_network(net).id


@pytest.mark.parametrize(
    "how", [{"batch": 1}, {"batch": 5}, {"save_as_external_data": True, "size_threshold": 0}]
)
def test_a_fixed_batch_size_or_separate_weights_change_nothing(how, net, tmp_path):
    found = layers_of(made.write_classifier(tmp_path / "other.onnx", **how))
    for name, values in layers_of(net).items():
        np.testing.assert_allclose(found[name], values, rtol=2e-3, atol=1e-4)


def test_the_command_reads_the_originals_and_exports_a_model_that_stands_alone(net, tmp_path):
    done = run_process(*JOB, "--out=model.npz", "--workers=1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "probe on net.onnx" in done.stdout and "mean=0.485/0.456/0.406" in done.stderr
    rows = {row["method"]: row for row in read_csv(tmp_path / "workdir" / "results.csv")}
    sizes = [rows["block"][name] for name in ("arch", "train_size", "valid_size", "test_error")]
    assert set(rows) == {"block", "probe"} and sizes == ["KERNEL", "12", "0", "0.0"]
    assert not (tmp_path / "workdir/tables/which_base.csv").exists()  # There is only one.

    inside = aj.load(tmp_path / "workdir" / rows["block"]["model"])
    expected = aj.predict(inside, NEW, cache=False).probabilities
    assert len(list(tmp_path.glob("workdir/**/*.onnx"))) == 1
    assert not [n for n in np.load(tmp_path / "workdir" / rows["block"]["model"]) if "onnx" in n]
    shutil.rmtree(tmp_path / "workdir")
    net.unlink()
    answers = aj.predict(aj.load(tmp_path / "model.npz"), tmp_path / "photos" / "test")
    assert list(answers.labels) == ["across"] * 4 + ["down"] * 4
    np.testing.assert_allclose(answers.probabilities[:4], expected[::2], atol=1e-6)


def test_each_photo_is_run_once_whatever_the_seed_control_or_task(net, pictures, command, tmp_path):
    assert command(*JOB, "--controls=none")[0] == 0 and len(pictures) == 20
    trained = ("--arch=BA-0-4", "--max_epochs=1", "--seed=1", "--data_seed=1")
    assert command(*JOB, *trained, "--task=photos:name=again")[0] == 0 and len(pictures) == 20

    write_folder(tmp_path / "photos/test", *made.stripes(20, seed=2), names=["down/a", "across/b"])
    next(tmp_path.glob("workdir/activations/pretrained/*/*.layers")).write_bytes(b"damaged")
    assert command(*JOB, "--controls=none")[0] == 0 and len(pictures) == 20 + 20 + 1

    store, runs = Store(tmp_path / "workdir"), Selection.of(task="photos", bases=net, image_size=32)
    block = [run for run in runs.runs if run.method == "block"]
    requests.write(tmp_path / "request.json", block)
    assert [run.id for run in requests.read(tmp_path / "request.json", store)] == [block[0].id]
    assert command("--mode=report", "--workdir=copy", "--results=workdir/results.csv")[0] == 0


def test_photos_with_equal_small_copies_are_different_runs(net, tmp_path):
    ids = set()
    for flip in (1, -1):
        fine = np.tile([[100 + flip, 100 - flip]], (64, 32)).astype(np.uint8)
        images = np.stack([fine + 10 * i for i in range(12)])
        np.savez(tmp_path / "set.npz", x=images, y=Y)
        ids.add(Selection.of(task=tmp_path / "set.npz", bases=net, image_size=2).runs[0].id)
    assert len(ids) == 2


def test_a_pass_that_is_stopped_resumes(net, pictures, tmp_path, monkeypatch):
    base, split, run = opening.open_network(net), Split(X, Y), network.run

    def stopped(*given):
        yield next(run(*given))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(network, "run", stopped)
        pretrained.PretrainedStore(tmp_path / "store", 1).fill([base], split)
    pictures.clear()
    found = pretrained.PretrainedStore(tmp_path / "store", 1)(base, split)
    assert len(pictures) == len(X) // 2  # It had finished one of two batches.
    np.testing.assert_allclose(found["embedding"], layers_of(net)["embedding"], rtol=1e-5)


def test_python_calls_share_a_bounded_cache(net, pictures, usual_cache, tmp_path, monkeypatch):
    def kept(folder):
        return [512 * path.stat().st_blocks for path in folder.glob("*/*.layers")]

    model = aj.train(X, Y, bases=str(net), cache=False)
    assert len(pictures) == 12 and not usual_cache.exists()
    many, truth = made.stripes(32, seed=1)
    aj.predict(model, many, cache=tmp_path / "moved")
    assert len(kept(tmp_path / "moved")) == 32 and not usual_cache.exists()
    aj.train(X, Y, bases=[net])
    pictures.clear()
    assert aj.evaluate(aj.train(X, 1 - Y, bases=[net], seed=1), X, 1 - Y).error == 0
    assert not pictures

    monkeypatch.setattr(pretrained, "CACHE_GB", 40.5 * kept(usual_cache)[0] / 1e9)
    assert list(aj.predict(model, many).labels) == list(truth)
    assert len(kept(usual_cache)) == int(0.9 * 40.5)
    aj.predict(model, many)
    assert len(pictures) == len(many)


def test_bases_of_all_kinds_mix_and_each_runs_once_for_a_prediction(net, pictures, tmp_path):
    own = aj.train(*blobs(), name="own", arch="NN-6-4", max_epochs=1)
    first = aj.train(X, Y, name="first", bases=[own, net], arch="BA-0-4", max_epochs=1)
    both = aj.train(tmp_path / "photos", name="second", bases=[first, net])
    aj.save(both, tmp_path / "both.npz")
    both = aj.load(tmp_path / "both.npz")
    assert both.tasks == ["own", "first", "second"] and len(both.columns[-1].bases) == 3
    pictures.clear()
    assert aj.evaluate(both, tmp_path / "photos", cache=False).error == 0 and len(pictures) == 8
    before, after = (aj.predict(model, NEW, "first", cache=False) for model in (first, both))
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


def test_a_sequence_forgets_nothing(net, pictures, tmp_path):
    tasks = [f"{tmp_path}/photos", f"{tmp_path}/photos:rotate=90"]
    rows = aj.run(tmp_path / "work", sequence=tasks, bases=net, controls="none").rows
    assert [(row.test_error, row.forgetting) for row in rows] == [(0, None), (0, 0)]
    assert len(pictures) == 2 * 20


def test_one_vector_of_embeddings_is_a_base(tmp_path):
    text = "embed (float[N, 64] x) => (float[N, 8] y) { y = MatMul (x, kernel) }"
    kernel = np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
    path = made.write_onnx(tmp_path / "embed.onnx", text, {"kernel": kernel})
    x, y = blobs(40, shape=(64,))
    model = aj.train(x[:12] / 1.0, y[:12], bases=path)
    assert model.columns[0].bases[0].layers == {"embedding": 8}
    assert aj.evaluate(model, x[12:] / 1.0, y[12:]).error < 10


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--bases=absent.onnx", "no ONNX file absent.onnx"),
        ("--bases=broken.onnx", "Cannot read broken.onnx"),
        ("--bases=lost.onnx", "lost.data"),
        ("--bases=text.onnx", "as text models do"),
        ("--bases=net.onnx:size=32", "images of 64x64"),
        ("--bases=net.onnx:mean=a", "mean=a is not a number"),
        ("--bases=net.onnx:std=0", "std must be positive"),
        ("--bases=net.onnx:scale=2", ":white="),
        ("--task=table.npz", "net.onnx takes pictures"),
        ("--controls=finetune", "not on pretrained bases"),
        ("--input_noise=0.1", "only once for each example"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(flag, words, net, refused, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(net.read_bytes()[:99])
    separate = {"save_as_external_data": True, "size_threshold": 0, "location": "lost.data"}
    made.write_classifier(tmp_path / "lost.onnx", **separate)
    (tmp_path / "lost.data").unlink()
    text = "text (int64[N, 8] x) => (int64[N, 8] y) { y = Identity (x) }"
    made.write_onnx(tmp_path / "text.onnx", text, {})
    np.savez(tmp_path / "table.npz", x=np.eye(12), y=Y)
    assert words in refused(*(each for each in JOB if "image_size" not in each), flag)


def test_a_changed_graph_in_a_model_file_is_refused(net, tmp_path):
    aj.save(aj.train(X, Y, bases=net), tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    other = np.fromfile(made.write_classifier(tmp_path / "other.onnx", seed=1), np.uint8)
    np.savez(tmp_path / "model.npz", **{n: other if "onnx" in n else a for n, a in arrays.items()})
    with pytest.raises(aj.UserError, match=r"net\.onnx has changed"):
        aj.load(tmp_path / "model.npz")


@pytest.mark.parametrize("form", ["16-bit files", "uint16", "float32"])
def test_a_narrow_range_reaches_a_base_unrounded(form, net, tmp_path):
    deep = 29_450 + X[..., 0].astype(np.uint16) // 2  # As bytes, all of these are 115.
    given = {"uint16": deep, "float32": np.float32(deep / 65535)}.get(form)
    if given is None:
        given = [tmp_path / f"{row}.png" for row in range(len(deep))]
        for path, image in zip(given, deep, strict=True):
            Image.fromarray(image).save(path)
    aj.train(given, Y, bases=net, cache=tmp_path / "cache")

    mean, std = made.IMAGENET
    _, last = made.classifier_maps((deep[..., None] / 65535 - mean) / std)
    records = pretrained._dtype(opening.open_network(net))
    found = [pretrained._read(path, records) for path in tmp_path.glob("cache/*/*.layers")]
    embeddings = np.sort([record["embedding"] for record in found], axis=0)
    np.testing.assert_allclose(embeddings, np.sort(last.mean(axis=(1, 2)), axis=0), atol=1e-5)
