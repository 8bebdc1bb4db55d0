"""The closed form behind `train`, and where it is the default."""

import importlib.util
import sys

import numpy as np
import pytest
import scipy.special
from pretrained_samples import photo_folder
from samples import REPOSITORY, blob_dataset, blobs, problem, untrained
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import abstraction_jax as aj
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.planning.selection import Selection
from abstraction_jax.training.baselines.probe import Probe

DATA = blob_dataset()


def layers(count, seed=0):
    """Returns a layer that shows the class through noise, a wide one of noise, and the labels."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    useful = 1.5 * np.eye(3, 20)[labels] + random.normal(size=(count, 20))
    return {"useful": np.float32(useful), "noise": random.random((count, 200), np.float32)}, labels


def test_100_000_examples_are_all_fitted():
    (given, y), (new, truth) = layers(100_000), layers(20_000, seed=1)
    model = aj.train(given["useful"], y, arch="LINEAR")
    error, best = (
        aj.evaluate(model, new["useful"], truth).error,
        100 * np.mean(new["useful"][:, :3].argmax(axis=1) != truth),
    )
    assert error < best + 0.2 and abs(aj.inspect(model)[0].errors["left out"] - error) < 2


def test_probabilities_are_as_confident_as_they_are_right():
    (given, y), (new, truth) = layers(300), layers(3000, seed=1)
    model = aj.train(given["useful"], y, arch="LINEAR")
    answers = aj.predict(model, new["useful"])
    assert abs(answers.probabilities.max(axis=1).mean() - np.mean(answers.labels == truth)) < 0.05


def test_class_weights_shift_the_answers():
    (given, y), (new, _) = layers(300), layers(3000, seed=1)
    models = (aj.train(given["useful"], y, arch="LINEAR", class_weight=w) for w in (None, {2: 9}))
    plain, weighted = (np.mean(aj.predict(model, new["useful"]).labels == 2) for model in models)
    assert weighted > plain + 0.1


def test_the_probe_is_scikit_learns():
    base = untrained("NN-6-4", DATA)
    fitted = Probe(problem(Architecture.parse("LINEAR"), DATA, [base])).solve()
    train, test = (base.columns[0].activations(s, {})["depth_1"] for s in (DATA.train, DATA.test))
    theirs = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8))
    expected = theirs.fit(np.float64(train), DATA.train.labels).predict_proba(test)
    ours = scipy.special.softmax(fitted.model.logits(DATA.test.inputs), axis=1)
    np.testing.assert_allclose(ours, expected, atol=0.01)


def test_two_examples_a_class_are_enough_and_the_result_is_a_base(tmp_path):
    x, y = blobs(60, 3, shape=(4, 4, 1))
    few = aj.train(x[:6], y[:6], name="few", read_as="images", bases=untrained("NN-6-4", DATA))
    assert str(few.columns[-1].arch) == "KERNEL" and aj.evaluate(few, x[6:], y[6:]).error < 20
    aj.save(few, tmp_path / "few.npz")
    later = aj.train(
        x,
        y,
        read_as="images",
        bases=tmp_path / "few.npz",
        arch="BA-0-4",
        input_noise=0.1,
        max_epochs=1,
    )
    np.testing.assert_array_equal(later.logits(x, 1), few.logits(x))
    with pytest.raises(aj.UserError, match="one is enough"):
        aj.train(x[:6], y[:6])


@pytest.fixture
def job(tmp_path):
    x, y = blobs(100, 3, shape=(4, 4, 1))
    np.savez(tmp_path / "set.npz", x_train=x[:60], y_train=y[:60], x_test=x[60:], y_test=y[60:])
    aj.save(untrained("NN-6-4", DATA), tmp_path / "base.npz")
    return {"task": tmp_path / "set.npz", "bases": tmp_path / "base.npz", "read_as": "images"}


@pytest.mark.parametrize(
    ("settings", "arch", "labels"),
    [
        ({}, "KERNEL", 60),
        ({"train_size": 9}, "KERNEL", 9),
        ({"train_size": 9, "valid_size": 3}, "KERNEL", 12),
        ({"controls": "all"}, "KERNEL", 60),
        ({"balance_classes": True}, "KERNEL", 60),
        ({"max_epochs": 3}, "BA-100-50-50", 51),
        ({"arch": "BA-0-4"}, "BA-0-4", 51),
        ({"bases": None}, "NN-200-100-50", 51),
        ({"task": "ang_crs", "bases": "blt_srp", "train_size": 9}, "BA-0-50-50", 9),
    ],
)
def test_where_it_is_the_default(settings, arch, labels, job):
    run = Selection.of(**job | settings).experiments[0].folds[0][0].runs[0]
    assert (str(run.arch), run.sizes.train) == (arch, labels) and not run.search_rates


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"arch": "LINEAR", "dropout": 0.1}, "no use for dropout"),
        ({"arch": "LINEAR-5"}, "LINEAR have none"),
        ({"class_weight": {7: 1}}, "not among the classes"),
        ({"class_weight": {0: -1}}, "0 or more"),
        ({"class_weight": [1, 2]}, "weights by class"),
        ({"cache": 3}, "cache must be"),
        ({"bases": [3]}, "bases must be"),
        ({"bases": "absent.npz"}, "neither a file"),
        ({"valid": np.ones(3)}, "a pair"),
        ({"x": "ang_crz"}, "Did you mean ang_crs"),
    ],
)
def test_wrong_arguments_of_train_are_refused(arguments, words):
    with pytest.raises(aj.UserError, match=words):
        aj.train(**dict(zip("xy", blobs(), strict=True)) | arguments)


def test_train_takes_a_cut_of_a_file_and_the_name_of_a_task(job):
    cut = aj.train(f"{job['task']}:classes=0/2", arch="LINEAR", train_size=6)
    assert cut.tasks == ["set:classes=0/2"] and cut.columns[0].task.classes == (0, 2)
    assert aj.train("blt_srp", arch="LINEAR", train_size=100, valid_size=50).tasks == ["blt_srp"]


@pytest.mark.parametrize(("base", "extra"), [("hf:some/model", "hub"), ("net.onnx", "onnx")])
def test_a_missing_extra_is_named(base, extra, refused, tmp_path, monkeypatch):
    (tmp_path / "net.onnx").touch()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert f'pip install ".[{extra}]"' in refused("--task=ang_crs", f"--bases={base}")


def test_photos_without_bases_bring_advice(command, tmp_path, job):
    assert "--bases=auto" in command(f"--task={photo_folder(tmp_path / 'photos')}", "--dry_run")[2]
    assert "--bases=auto" not in command(f"--task={job['task']}", "--dry_run")[2]


def test_the_study_shows_the_published_figures(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(REPOSITORY)])  # Behind what is installed.
    from benchmarks import pretrained_figures

    page = (REPOSITORY / "docs" / "studies" / "pretrained.md").read_text()
    for mark, table in pretrained_figures.tables(pretrained_figures.published()).items():
        assert f"<!-- begin {mark} -->\n\n{table}\n<!-- end {mark} -->" in page
