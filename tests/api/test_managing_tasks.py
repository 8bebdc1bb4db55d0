"""Inspecting, exporting and replacing tasks, and never losing a file or a task."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import blobs, read_csv

import abstraction_jax as aj
from abstraction_jax.models.model import numbered

FIRST = {"arch": "NN-6-4", "max_epochs": 2}
LATER = {"arch": "BA-4-4", "max_epochs": 2}
X, Y = blobs(120, classes=3)
OTHER = blobs(120, classes=3, seed=5)


@pytest.fixture(scope="module")
def flowers():
    return aj.train(X, Y, name="flowers", **FIRST)


@pytest.fixture(scope="module")
def both(flowers):
    return aj.train(*OTHER, name="cars", bases=flowers, **LATER)


def answers(model, task):
    return aj.predict(model, X, task).probabilities


def test_an_existing_task_keeps_its_name(flowers, tmp_path):
    twice = aj.train(*OTHER, name="flowers", bases=flowers, **LATER)
    assert twice.tasks == ["flowers", "flowers#2"]
    np.testing.assert_array_equal(answers(twice, "flowers"), answers(flowers, "flowers"))
    aj.export(twice, tmp_path / "second.npz", task="flowers#2")
    assert aj.load(tmp_path / "second.npz").tasks == ["flowers#2"]
    assert numbered(["a", "a", "a#2", "b"]) == ["a", "a#3", "a#2", "b"]


def test_a_replaced_task_stays_unnamed_only_while_another_reads_it(both, tmp_path):
    x, y = blobs(120, classes=4, seed=7)
    aj.save(aj.train(x, y, bases=both, replace="flowers", **LATER), tmp_path / "new.npz")
    new = aj.load(tmp_path / "new.npz")
    assert new.names == [None, "cars", "flowers"] and answers(new, "flowers").shape == (120, 4)
    np.testing.assert_array_equal(answers(new, "cars"), answers(both, "cars"))
    assert aj.inspect(new)[1].bases == ("unnamed flowers",)

    assert aj.train(*OTHER, bases=both, replace="cars", **LATER).names == ["flowers", "cars"]


def test_replacing_the_only_task_starts_afresh(flowers):
    assert aj.train(*OTHER, bases=flowers, replace="flowers", **FIRST).names == ["flowers"]


def test_exporting_a_task_keeps_only_what_it_needs(both, tmp_path):
    for task, names in (("flowers", ["flowers"]), ("cars", [None, "cars"])):
        aj.export(both, tmp_path / f"{task}.npz", task=task)
        alone = aj.load(tmp_path / f"{task}.npz")
        assert alone.names == names
        np.testing.assert_array_equal(answers(alone, None), answers(both, task))


def test_saving_loses_no_task_and_no_other_file(flowers, both, tmp_path):
    path = tmp_path / "model.npz"
    aj.save(aj.train(X, Y, name="flowers", seed=1, **FIRST), path)
    aj.save(flowers, path)
    aj.save(both, path)
    namesake = aj.train(*OTHER, name="flowers", **FIRST)
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    for model, target, cause in (
        (flowers, path, "task cars, which the new model lacks"),
        (namesake, path, "task flowers, which the new model learned from other examples"),
        (flowers, tmp_path / "data.npz", "is not a model file"),
    ):
        before = target.read_bytes()
        with pytest.raises(aj.UserError, match=f"{cause}.*overwrite=True"):
            aj.save(model, target)
        assert target.read_bytes() == before
    aj.save(flowers, path, overwrite=True)
    assert aj.load(path).tasks == ["flowers"]


def test_a_models_repr_is_a_summary(both):
    count = sum(task.parameters for task in aj.inspect(both))
    assert repr(both) == f"<Model of flowers (3 classes), cars (3 classes); {count:,} parameters>"


def test_swapped_arguments_are_the_users_error(flowers):
    for call in (lambda: aj.save("model.npz", flowers), lambda: aj.predict(X, flowers)):
        with pytest.raises(aj.UserError, match="must come from train or load"):
            call()


def test_the_commands_that_manage_tasks(both, command, tmp_path):
    aj.save(both, "model.npz")
    x, y = blobs(120, classes=4, seed=7)
    np.savez("more.npz", x=np.concatenate([X, x]), y=np.append(Y, y))
    line = ("--task=more.npz", "--bases=model.npz", "--arch=BA-4-4", "--max_epochs=2")
    status, out, _ = command(*line, "--controls=none", "--replace=flowers", "--out=model.npz")
    new, (row,) = aj.load("model.npz"), read_csv(tmp_path / "workdir" / "results.csv")
    assert status == 0 and new.names == [None, "cars", "flowers"]
    np.testing.assert_array_equal(answers(new, "cars"), answers(both, "cars"))
    assert max(map(len, out.splitlines())) <= 100

    out = command("--mode=inspect", "--model=model.npz")[1]
    assert "4: 0, 1, 2, 3" in out and f"about {float(row['test_error']):.1f}% of new" in out
    assert command("--mode=export", "--model=model.npz", "--task=cars", "--out=cars.npz")[0] == 0
    assert aj.load("cars.npz").tasks == ["cars"]


def test_out_replaces_only_what_the_command_writes(both, command, refused, tmp_path):
    aj.save(both, "model.npz")
    np.savez("data.npz", x=X, y=Y)
    (tmp_path / "labels.csv").write_text("input,label\n0,cat\n")
    Image.new("L", (4, 4)).save("photo.png")
    using = ("--model=model.npz", "--inputs=data.npz")
    drawing = ("--mode=stimuli", "--task=ang_crs", "--count=2")
    for *line, name in (
        ("--task=data.npz", "model.npz"),
        ("--task=data.npz", "data.npz"),
        ("--mode=export", "--model=model.npz", "--task=cars", "model.npz"),
        ("--mode=predict", *using, "labels.csv"),
        ("--mode=evaluate", *using, "labels.csv"),
        (*drawing, "data.npz"),
        (*drawing, "photo.png"),
    ):
        before = (tmp_path / name).read_bytes()
        assert "--overwrite" in refused(*line, f"--out={name}")
        assert (tmp_path / name).read_bytes() == before
        if line[0].startswith("--mode"):
            again = f"--out=again{Path(name).suffix}"
            assert command(*line, again, "--overwrite")[0] == command(*line, again)[0] == 0
