"""A task that keeps learning: update, review, novelty and embed."""

import logging

import numpy as np
import pretrained_samples as made
import pytest
from PIL import Image
from samples import REPOSITORY, read_csv

import abstraction_jax as aj
from abstraction_jax.training.closed_form import solver

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])


def rows(count, classes=4, seed=0):
    labels, centres = np.arange(count) % classes, np.random.default_rng(9).normal(size=(5, 24))
    noise = np.random.default_rng(seed).normal(size=(count, 24))
    return np.float32(centres[labels] + noise), NAMES[labels]


def pictures(count, classes=4, seed=0):
    labels, patterns = np.arange(count) % classes, np.random.default_rng(9).random((5, 6, 6, 3))
    noise = np.random.default_rng(seed).random((count, 6, 6, 3))
    return np.uint8(127 * (patterns[labels] + noise)), NAMES[labels]


def write(folder, x, y):
    for row, (picture, label) in enumerate(zip(x, y, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / label / f"{folder.name}{row}.png")


def assert_answers_alike(first, second, x):
    ours, theirs = aj.predict(first, x), aj.predict(second, x)
    assert ours.classes == theirs.classes
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-6)
    np.testing.assert_allclose(ours.novelty, theirs.novelty, atol=1e-6)
    assert aj.inspect(first)[-1].headline == aj.inspect(second)[-1].headline


@pytest.mark.parametrize(("make", "arch"), [(rows, "LINEAR"), (pictures, "KERNEL")])
def test_updating_from_files_in_any_order_is_training_at_once(make, arch, tmp_path):
    (x, y), (new, _) = make(60, 5), make(50, 5, seed=1)
    x[59], y[59] = x[3] if arch == "LINEAR" else x[3] + 1, y[3]  # A copy arrives in a later step.
    first, rest = np.isin(y, ["dog", "eel"]), np.flatnonzero(np.isin(y, NAMES[:3]))
    first[59] = False
    model = aj.train(x[first], y[first], arch=arch)
    for step in ([59], rest[y[rest] == "bee"], rest[y[rest] != "bee"][::-1]):
        aj.save(model, tmp_path / "model.npz")
        model = aj.update(aj.load(tmp_path / "model.npz"), x[step], y[step])
    assert_answers_alike(model, aj.train(x, y, arch=arch), new)


def test_a_picture_given_again_is_corrected_and_keeps_its_group_but_a_row_is_added():
    (x, y), groups = pictures(24), np.arange(24) // 2
    wrong = aj.train(x, ["dog", *y[1:]], arch="KERNEL", groups=groups)
    right = aj.train(x, y, arch="KERNEL", groups=groups)
    assert_answers_alike(aj.update(wrong, x[:1], y[:1]), right, x)
    x, y = rows(24)
    assert len(aj.review(aj.update(aj.train(x, y, arch="LINEAR"), x[:2], y[:2]))) == 26


def test_nothing_of_a_dropped_class_stays_and_other_tasks_answer_as_before(tmp_path):
    x, y = rows(40)
    settings = {"arch": "LINEAR", "name": "pets"}
    model = aj.train(x, y, class_weight={"cat": 2, "dog": 3}, **settings)
    model = aj.train(x, y > "bee", name="later", bases=model)
    aj.save(model, path := tmp_path / "model.npz")
    aj.save(aj.update(model, task="pets", drop="cat"), path)

    stays, after = y != "cat", aj.load(path)
    alone = aj.train(x[stays], y[stays], class_weight={"dog": 3}, **settings)
    np.testing.assert_array_equal(aj.predict(after, x, "pets")[2], aj.predict(alone, x)[2])
    np.testing.assert_array_equal(aj.predict(after, x)[2], aj.predict(model, x)[2])
    own = b"".join(array.tobytes() for name, array in np.load(path).items() if name[0] != "1")
    assert x[0].tobytes() in own and x[2].tobytes() not in own
    assert b'"cat"' not in own and "cat".encode("utf-32-le") not in own


@pytest.mark.parametrize("class_weight", ["auto", None])
def test_an_update_weighs_the_classes_as_training_would(class_weight):
    (x, y), settings = rows(80, 2), {"arch": "LINEAR", "class_weight": class_weight}
    later = np.flatnonzero(y == "ant")[5:]
    updated = aj.update(aj.train(x[:10], y[:10], **settings), x[later], y[later])
    every = np.r_[:10, later]
    assert_answers_alike(updated, aj.train(x[every], y[every], **settings), x)


def test_a_task_that_cannot_be_updated_says_so(monkeypatch, tmp_path):
    x, y = rows(40)
    aj.export(aj.train(x, y, arch="KERNEL"), tmp_path / "sent.npz")
    monkeypatch.setattr(solver, "MOST_KEPT", 20)
    models = {
        "trained by epochs": aj.train(x, y, arch="NN-4", max_epochs=1),
        "earlier release": aj.load(REPOSITORY / "tests/fixtures/format_3/closed_form.npz"),
        "exported": aj.load(tmp_path / "sent.npz"),
        "only 20 of its 40": aj.train(x, y, arch="KERNEL"),
    }
    for cause, model in models.items():
        with pytest.raises(aj.UserError, match=f"{cause}.*--replace"):
            aj.update(model, x, y)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "needs examples"),
        ({"drop": ["cats"]}, "Did you mean cat"),
        ({"drop": ["ant", "bee", "cat"]}, "fewer than two"),
        ({"x": rows(4)[0], "y": NAMES[:4], "drop": "cat"}, "new examples too"),
        ({"x": rows(1)[0], "y": ["Cat"]}, "'Cat' and 'cat'"),
        ({"x": np.ones((1, 3)), "y": ["cat"]}, "24 features"),
        ({"x": rows(1)[0]}, "labels"),
    ],
)
def test_a_wrong_update_is_refused(arguments, words):
    with pytest.raises(aj.UserError, match=words):
        aj.update(aj.train(*rows(12), arch="LINEAR"), **arguments)


def test_review_ranks_wrong_labels_first_and_names_an_example_with_two(caplog):
    x, y = pictures(40)
    given = ["dog", *y[1:], "ant"]
    with caplog.at_level(logging.WARNING, "abstraction_jax"):
        doubts = aj.review(aj.train(np.concatenate([x, x[1:2]]), given, arch="KERNEL"))
    assert {each[:3] for each in doubts[:2]} == {("0", "dog", "ant"), ("40", "ant", "bee")}
    assert len(doubts) == 41 and doubts[1].doubt > 0.5 > doubts[2].doubt
    assert "two labels: 40 (ant) and 1 (bee)" in caplog.text


def test_reject_turns_away_a_tenth_of_known_inputs_and_most_others():
    model, (x, y) = aj.train(*rows(400), arch="LINEAR"), rows(2500, 5, seed=1)
    answers = aj.predict(model, x, reject=0.1)
    is_rejected = np.array([label is None for label in answers.labels])
    np.testing.assert_array_equal(is_rejected, answers.novelty > 0.9)
    assert abs(is_rejected[y != "eel"].mean() - 0.1) < 0.05 < 0.8 < is_rejected[y == "eel"].mean()
    with pytest.raises(aj.UserError, match="no novelty"):
        aj.predict(aj.train(*rows(40), arch="NN-4", max_epochs=1), x, reject=0.1)


@pytest.mark.parametrize("settings", [{"arch": "LINEAR"}, {"arch": "NN-6", "max_epochs": 2}])
def test_the_answers_are_a_function_of_the_embedding(settings):
    model, (x, _) = aj.train(*rows(60), **settings), rows(200, seed=1)
    vectors, logs = aj.embed(model, x), np.log(aj.predict(model, x).probabilities)
    design, odds = np.column_stack([vectors, np.ones(200)]), logs - logs[:, :1]
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, odds)[0], odds, atol=1e-3)


def test_the_estimator_learns_in_parts():
    x, y = rows(60)
    estimator = aj.BlockClassifier().partial_fit(x[y > "bee"], y[y > "bee"])
    estimator.partial_fit(x[y <= "bee"], y[y <= "bee"])
    whole = aj.BlockClassifier(arch="LINEAR").fit(x, y)
    assert estimator.classes_.tolist() == ["ant", "bee", "cat", "dog"]
    np.testing.assert_array_equal(estimator.predict_proba(x), whole.predict_proba(x))
    np.testing.assert_array_equal(estimator.transform(x), aj.embed(whole.model_, x))


def test_the_commands_review_correct_add_drop_reject_and_embed(command, tmp_path):
    pytest.importorskip("onnxruntime", reason="ONNX bases need the onnx extra")
    made.write_classifier(tmp_path / "net.onnx")
    (x, y), on_model = pictures(40, 5), ["--model=model.npz"]
    known = np.flatnonzero(y != "eel")
    write(tmp_path / "old", x[known], np.array(["dog", *y[known][1:]]))
    write(tmp_path / "fixed", x[:1], y[:1])
    write(tmp_path / "new", x[y == "eel"], y[y == "eel"])
    assert command("--task=old", "--bases=net.onnx", "--controls=none", "--out=model.npz")[0] == 0

    assert "dog/old0.png" in command("--mode=review", *on_model, "--out=doubts.csv")[1]
    first = read_csv(tmp_path / "doubts.csv")[0]
    assert [first[name] for name in ("input", "label", "suggested")] == [
        "dog/old0.png",
        "dog",
        "ant",
    ]
    for flag in ("--inputs=fixed", "--inputs=new", "--drop=bee/cat"):
        status, printed, log = command("--mode=update", *on_model, flag, "--out=model.npz")
        assert status == 0 and "95% interval" in printed, log
    stays = ~np.isin(y, ["bee", "cat"])
    at_once = aj.predict(aj.train(x[stays], y[stays], bases="net.onnx", read_as="images"), "old")

    for _ in range(2):  # A file of predictions may replace another.
        flags = ["--inputs=old", "--reject=0.1", "--out=labels.csv"]
        assert command("--mode=predict", *on_model, *flags)[0] == 0
    answers = read_csv(tmp_path / "labels.csv")
    assert list(answers[0])[2:] == ["p_ant", "p_dog", "p_eel", "confidence", "novelty"]
    found = np.array([[row["confidence"], row["novelty"]] for row in answers], float)
    np.testing.assert_allclose(found, np.c_[at_once.confidence, at_once.novelty], atol=1e-4)
    assert [row["label"] == "" for row in answers] == list(at_once.novelty > 0.9)
    assert (at_once.novelty > 0.9).any()

    assert command("--mode=embed", *on_model, "--inputs=old", "--out=vectors.npy")[0] == 0
    np.testing.assert_array_equal(np.load("vectors.npy"), aj.embed(aj.load("model.npz"), "old"))


@pytest.mark.parametrize("suffix", [".npz", ".onnx"])
@pytest.mark.parametrize("arch", ["LINEAR", "KERNEL"])
def test_an_export_has_no_names_or_hashes_and_a_linear_one_no_rows(arch, suffix, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="Exporting needs the onnx extra")
    (x, y), (new, _) = rows(20), rows(50, 5, seed=1)
    model, path = aj.train(x, y, arch=arch), tmp_path / f"sent{suffix}"
    aj.export(model, path)
    solution, content = model.columns[0].solution, path.read_bytes()
    assert not any(each.tobytes() in content for each in solution.examples.hashes)
    assert b"names" not in content
    # A converter may store a matrix by its columns.
    cells = (
        each[0, :1].tobytes() for each in (solution.examples.sketches["input"], solution.centres)
    )
    assert any(each in content for each in cells) == (arch == "KERNEL")

    if suffix == ".npz":
        _, _, probabilities, _, novelty = aj.predict(aj.load(path), new)
    else:
        probabilities, novelty, *_ = (
            *runtime.InferenceSession(content).run(None, {"features": new}),
            None,
        )
    expected = aj.predict(model, new)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)
    if arch == "KERNEL":
        np.testing.assert_allclose(novelty, expected.novelty, atol=1e-4)
    else:
        assert novelty is None


def test_an_export_does_not_replace_the_model_that_can_be_updated(tmp_path):
    aj.save(model := aj.train(*rows(20), arch="LINEAR"), tmp_path / "model.npz")
    with pytest.raises(aj.UserError, match="can be updated"):
        aj.export(model, tmp_path / "model.npz")


def test_an_export_sketches_wide_layers_as_the_model_does(tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="Exporting needs the onnx extra")
    (x, y), (new, _) = pictures(40), pictures(40, 5, seed=1)
    x, new = (each.repeat(3, axis=1).repeat(3, axis=2) for each in (x, new))
    aj.export(model := aj.train(x, y, arch="KERNEL", read_as="images"), tmp_path / "sent.onnx")
    session, expected = runtime.InferenceSession(tmp_path / "sent.onnx"), aj.predict(model, new)
    given = {session.get_inputs()[0].name: np.float32(new / 255)}
    probabilities, novelty = session.run(["task", "task/novelty"], given)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)
    np.testing.assert_allclose(novelty, expected.novelty, atol=1e-4)


def test_a_damaged_photo_stops_an_update(tmp_path):
    x, y = pictures(12)
    write(tmp_path / "new", x[8:], y[8:])
    (damaged := tmp_path / "new/bee/new1.png").write_bytes(damaged.read_bytes()[:60])
    with pytest.raises(aj.UserError, match=r"new1\.png"):
        aj.update(aj.train(x[:8], y[:8], arch="KERNEL", read_as="images"), tmp_path / "new")
