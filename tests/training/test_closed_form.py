"""The closed form against refitting in float64, and where it is the default."""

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
from abstraction_jax.training.closed_form import leave_one_out, solver
from abstraction_jax.training.closed_form.examples import DistinctExamples

DATA = blob_dataset()


def layers(count, seed=0):
    """Returns a layer that shows the class through noise, a wide one of noise, and the labels."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    useful = 1.5 * np.eye(3, 20)[labels] + random.normal(size=(count, 20))
    return {"useful": np.float32(useful), "noise": random.random((count, 200), np.float32)}, labels


def logits(solution, given):
    parts = (scaled(given[name]) @ kernel for name, (scaled, kernel) in solution.readings.items())
    return solution.bias + sum(parts)


def ridge(features, targets, weights, penalty):
    """Returns the kernel and the intercept, which is not penalised."""
    design = np.column_stack([features, np.ones(len(features))]).astype(np.float64)
    curvature = design.T @ (weights[:, None] * design) + np.diag(
        [penalty] * features.shape[1] + [0]
    )
    solved = np.linalg.solve(curvature, design.T @ (weights[:, None] * targets))
    return solved[:-1], solved[-1]


def test_left_out_answers_and_their_parts_are_those_of_refitting():
    given, y = layers(15)
    labels = DistinctExamples.of(y, 3, class_weights=np.array([1, 2, 4])).labels
    settings = leave_one_out.Settings.prior(np.array([0.8, 0.2]))
    grams = np.stack([units @ units.T / 100 for units in given.values()])
    regression, parts = leave_one_out.explain(grams, labels, settings)

    features = np.hstack([0.8**0.5 * given["useful"], 0.2**0.5 * given["noise"]]) / 10
    for row in range(15):
        weights = labels.weights * (np.arange(15) != row)
        kernel, intercept = ridge(features, np.eye(3)[y], weights, settings.ridge)
        expected = features[row] @ kernel + intercept
        np.testing.assert_allclose(regression.left_out[row], expected, atol=1e-4)
        np.testing.assert_allclose(parts[0, row], features[row, :20] @ kernel[:20], atol=1e-4)


def test_the_labels_overrule_a_useless_last_layer_and_copies_fool_nothing():
    (given, y), (new, truth) = layers(90), layers(900, seed=1)
    once = solver.solve(given, ["noise"], DistinctExamples.of(y, 3))
    error = np.mean(logits(once, new).argmax(axis=1) != truth)
    assert error < 0.35 and abs(np.mean(once.left_out.logits.argmax(axis=1) != y) - error) < 0.1

    rows = np.tile(np.arange(90), 3)
    copied = {name: units[rows] for name, units in given.items()}
    thrice = solver.solve(copied, ["noise"], DistinctExamples.of(y[rows], 3, hashes=rows))
    np.testing.assert_allclose(logits(thrice, new), logits(once, new), atol=1e-4)


def test_100_000_examples_are_all_fitted():
    given, y = layers(100_000)
    given = {"useful": given["useful"], "noise": given["noise"][:, :30]}
    solution = solver.solve(given, ["useful"], DistinctExamples.of(y, 3), sample_size=90)
    features = np.hstack([scaled(given[name]) for name, (scaled, _) in solution.readings.items()])
    kernel, intercept = ridge(features, np.eye(3)[y], np.ones(len(y)), 0)
    ours, exact = logits(solution, given), features @ kernel + intercept
    assert np.corrcoef(ours.ravel(), exact.ravel())[0, 1] > 0.9999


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
    assert str(few.columns[-1].arch) == "LINEAR" and aj.evaluate(few, x[6:], y[6:]).error < 20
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
        ({}, "LINEAR", 60),
        ({"train_size": 9}, "LINEAR", 9),
        ({"train_size": 9, "valid_size": 3}, "LINEAR", 12),
        ({"controls": "all"}, "LINEAR", 60),
        ({"balance_classes": True}, "LINEAR", 60),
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
        ({"arch": "LINEAR-5"}, "LINEAR has none"),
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
    assert "hf:facebook" in command(f"--task={photo_folder(tmp_path / 'photos')}", "--dry_run")[2]
    assert "hf:facebook" not in command(f"--task={job['task']}", "--dry_run")[2]


def test_the_study_shows_the_published_figures(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(REPOSITORY)])  # Behind what is installed.
    from benchmarks import photos_figures

    page = (REPOSITORY / "docs" / "studies" / "photos.md").read_text()
    for mark, table in photos_figures.tables(photos_figures.published()).items():
        assert f"<!-- begin {mark} -->\n\n{table}\n<!-- end {mark} -->" in page
