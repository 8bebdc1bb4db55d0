"""Training on users' data, adding task after task, and predicting."""

import json
import shutil

import jax
import numpy as np
import pytest
import reference
from samples import blobs, read_csv, write_folder
from sklearn.datasets import load_digits

import abstraction_jax as aj

X, Y = blobs(120)
NAMES = np.array(["=cmd()", "<b>été"])
SMALL = {"base_arch": "NN-8-6", "arch": "BA-4-4", "max_epochs": 30, "learning_rate": 0.01}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequence")
    np.savez(folder / "set.npz", x=X, y=NAMES[Y])
    tasks = [f"{folder}/set.npz{cut}" for cut in ("", ":permute=1", ":rotate=90")]
    return folder, aj.run(folder / "workdir", sequence=tasks, out=folder / "model.npz", **SMALL)


@pytest.fixture
def here(learned, tmp_path):
    for name in ("set.npz", "model.npz"):
        shutil.copy(learned[0] / name, tmp_path)
    return tmp_path


def test_a_sequence_reports_its_matrix_and_forgets_nothing(learned):
    tables = {table.name: table for table in learned[1].tables}
    matrix, summary = tables["sequence_accuracy"].rows, tables["sequence"].rows
    assert [[bool(cell) for cell in row[1:]] for row in matrix] == np.tri(3).tolist()
    assert matrix[0][1] == matrix[1][1] == matrix[2][1] and float(matrix[2][3]) > 90
    assert [(row[2], row[-1]) for row in summary] == [("588", "0"), ("334", "0"), ("358", "0")]
    assert [bool(row[4]) for row in summary] == [False, True, True]
    page = (learned[0] / "workdir" / "report.html").read_text()
    assert "after learning" in page and "&lt;b&gt;été" in page


def test_a_later_command_adds_a_task_and_retrains_nothing(learned, here, command):
    shutil.copytree(learned[0] / "workdir", here / "workdir")
    tasks = "--sequence=set.npz,set.npz:permute=1,set.npz:rotate=90,set.npz:permute=2"
    assert "2 to train and 5 to reuse" in command(tasks, *FLAGS, "--dry_run")[1]

    more = ("--task=set.npz:permute=2", "--bases=model.npz", "--controls=none", "--out=new.npz")
    assert command(*more, *FLAGS, "--workdir=other")[0] == 0
    old, new = aj.load(here / "model.npz"), aj.load(here / "new.npz")
    assert new.ids[:3] == old.ids and len(new.columns) == 4
    for task in old.tasks:
        np.testing.assert_array_equal(*(aj.predict(m, X, task).probabilities for m in (old, new)))


def test_every_column_sees_the_same_transformed_image(learned):
    model = aj.load(learned[0] / "model.npz")
    turned, hidden = np.rot90(X, axes=(1, 2)).reshape(len(X), -1) / 255, []
    for column in model.columns:
        x = (turned - column.preprocessing.shift) / column.preprocessing.scale
        fixed = reference.fixed_inputs(column.arch.widths, x, hidden)
        _, layers, logits = reference.forward(reference.layers_of(column.params), fixed)
        hidden.append(layers)
    np.testing.assert_allclose(
        aj.predict(model, X).probabilities, jax.nn.softmax(logits / column.temperature), atol=1e-5
    )


def test_arrays_folders_and_single_images_are_predicted_alike(here, command):
    write_folder(here / "new", X[:6], Y[:6] * 0)
    np.save(here / "floats.npy", X[:6] / 255)
    answers = {}
    for inputs in ("set.npz", "floats.npy", "new", "new/0/000.png"):
        flags = ("--model=model.npz", f"--inputs={inputs}", "--task=set", "--out=p.csv")
        assert command("--mode=predict", *flags)[0] == 0
        rows = read_csv(here / "p.csv")
        answers[rows[0]["input"], len(rows)] = [list(row.values())[1:] for row in rows]
    assert list(rows[0]) == ["input", "label", "p_<b>été", "p_=cmd()", "confidence"]
    assert list(answers) == [("0", 120), ("0", 6), ("0/000.png", 6), ("000.png", 1)]
    for found in map(np.array, answers.values()):
        expected = np.array(answers["0", 120][: len(found)])
        assert (found[:, 0] == expected[:, 0]).all()
        np.testing.assert_allclose(np.float64(found[:, 1:]), np.float64(expected[:, 1:]), atol=1e-6)
    assert [row[0] for row in answers["0", 6]] == ["'=cmd()", "<b>été"] * 3


def test_evaluating_on_the_training_file_uses_only_its_held_out_examples(learned, here, command):
    status, out, _ = command(
        "--mode=evaluate", "--model=model.npz", "--inputs=set.npz", "--out=c.csv"
    )
    newest = learned[1].rows[-1]
    assert status == 0 and f"held out (18).\nError {newest.test_error:.2f}%" in out
    assert len(read_csv(here / "c.csv")) == 18


def test_the_confusion_matrix_has_true_classes_as_rows(here):
    model = aj.load(here / "model.npz")
    easy = X[aj.predict(model, X).labels == NAMES[0]][:5]
    score = aj.evaluate(model, easy, NAMES[[1, 1, 1, 0, 0]])
    assert score.classes == (NAMES[1], NAMES[0]) and score.confusion.tolist() == [[0, 3], [0, 2]]
    assert (score.error, score.majority_error) == (60, 40)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(np.load(path)["0/params/depth_2/fixed_kernel"].tobytes())] ^= 1
    path.write_bytes(content)


def rewrite(**changes):
    def damage(path):
        arrays = dict(np.load(path))
        header = json.loads(arrays["header"].tobytes()) | changes.pop("header", {})
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez(path, **arrays | changes)

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (flip_a_bit, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (rewrite(**{"0/params/output/bias": np.zeros(3, np.float32)}), "do not fit"),
        (rewrite(**{"0/params/output/bias": np.zeros(2, np.float32)}), "digest"),
        (rewrite(header={"format": 99}), "newer format 99"),
    ],
)
def test_a_bad_model_file_is_refused(damage, words, here, refused):
    damage(here / "model.npz")
    message = refused("--mode=predict", "--model=model.npz", "--inputs=set.npz", "--out=p.csv")
    assert "model.npz" in message and words in message


@pytest.mark.parametrize(
    ("inputs", "flag", "words"),
    [
        (X, "--task=sett", "Did you mean set?"),
        (X, "--model=net.onnx", "docs/python.md"),
        (X.reshape(120, 64), "--task=set", "takes 8x8 grey images"),
        (np.dstack([X[0]] * 3), "--task=set", "looks like one image"),
        (X % 17.0, "--task=set", "say which value is white"),
    ],
)
def test_bad_prediction_requests_are_refused(inputs, flag, words, here, refused):
    np.save(here / "x.npy", inputs)
    assert words in refused(
        "--mode=predict", "--model=model.npz", "--inputs=x.npy", "--out=p.csv", flag
    )


def test_cross_validation_pools_its_folds(here):
    settings = SMALL | {"arch": "NN-8-6", "max_epochs": 1}
    outcome = aj.run(here / "workdir", task=here / "set.npz", folds=3, **settings)
    assert [(row.fold, row.test_size) for row in outcome.rows] == [(1, 40), (2, 40), (3, 40)]
    table = next(table for table in outcome.tables if table.name == "results")
    (pooled,) = (dict(zip(table.header, line, strict=True)) for line in table.rows)
    mean = np.mean([row.test_error for row in outcome.rows])
    assert pooled["folds"] == "3 of 3" and pooled["test error"].startswith(f"{mean:.1f} (")


def test_the_defaults_learn_the_digits():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    x, y = digits.images[order], 10 * digits.target[order]
    model = aj.train(x[:1400], y[:1400])
    assert (aj.predict(model, x[1400:]).labels != y[1400:]).mean() < 0.04


def test_a_base_of_another_size_and_colour_is_read(here):
    base = aj.load(here / "model.npz")
    x, y = blobs(60, classes=3, shape=(12, 10, 3))
    model = aj.train(
        x, y, name="colour", bases=base, arch="BA-4-4", learning_rate=0.01, max_epochs=60
    )
    assert model.tasks == [*base.tasks, "colour"] and aj.evaluate(model, x, y).error < 10


def test_a_block_passes_no_gradient_to_its_bases():
    block, hidden = aj.Block("BA-0-3", classes=2), [np.ones((4, 2, 3)), np.ones((4, 5))]
    params = block.init(jax.random.key(0), None, [hidden])
    assert params["depth_1"]["fixed_kernel"].shape == (3, 6)
    own, to_bases = jax.grad(lambda p, h: block.apply(p, None, [h]).sum(), (0, 1))(params, hidden)
    assert own["output"]["fixed_kernel"].all() and not any(each.any() for each in to_bases)


def test_a_base_that_has_seen_the_test_examples_is_refused(here, refused):
    assert "has seen test examples" in refused("--task=set.npz", "--bases=model.npz", "--folds=3")


def test_a_given_white_is_kept_for_prediction():
    model = aj.train(X * 16.0, Y, pixel_max=4095, arch="NN-8-6", max_epochs=1)
    answers = (aj.predict(model, X * 16.0, pixel_max=white).probabilities for white in (None, 4095))
    np.testing.assert_array_equal(*answers)


def test_damaged_photos_are_all_named_and_the_rest_answered(command, tmp_path, monkeypatch):
    monkeypatch.setattr("abstraction_jax.data.readers.decoding.EXAMPLES_IN_A_CHUNK", 5)
    images = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), np.uint8)
    model = aj.train(images, np.arange(24) % 2, arch="KERNEL")
    aj.save(model, "model.npz")
    folder = write_folder(tmp_path / "new", images, [0] * 24) / "0"
    whole, damaged = aj.predict(model, folder), [0, 7, 8, 23]
    for row in damaged:
        path = folder / whole.inputs[row]
        path.write_bytes(path.read_bytes()[: 8 * row])

    with pytest.raises(aj.DamagedInputError, match="4 of 24") as caught:
        aj.predict(model, folder)
    rest = caught.value.answered
    assert rest.inputs == np.delete(whole.inputs, damaged).tolist()
    np.testing.assert_allclose(rest.probabilities, np.delete(whole[2], damaged, 0), atol=1e-5)

    flags = ["--mode=predict", "--model=model.npz"]
    status, _, log = command(*flags, f"--inputs={folder}", "--out=labels.csv")
    assert status == 1 and all(whole.inputs[row] in log for row in damaged)
    assert [row["input"] for row in read_csv(tmp_path / "labels.csv")] == rest.inputs
    assert command(*flags, f"--inputs={folder / whole.inputs[7]}")[0] == 2
