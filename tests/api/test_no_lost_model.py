"""One rule says when a model file may be replaced, and a file that was sent is checked."""

import json

import numpy as np
import pytest
from samples import blobs

import abstraction_jax as aj

X, Y = blobs(90, 3)
OTHER = blobs(40, seed=5)


def solved(x, y, **settings):
    return aj.train(x, y, arch="LINEAR", **settings)


@pytest.fixture
def path(tmp_path):
    both = solved(*OTHER, name="b", bases=solved(X[:60], Y[:60], name="a"))
    aj.save(both, tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize(
    ("x", "y", "loss"),
    [
        (X[Y < 2], Y[Y < 2], "the class '2' in the task a"),
        (X, Y + 5, "the class '0' in the task a"),
        (X[60:], Y[60:], "learned from other examples"),
    ],
)
def test_a_replacement_that_loses_work_needs_overwrite(x, y, loss, path, refused):
    with pytest.raises(aj.UserError, match=loss):
        aj.save(solved(x, y, bases=path, replace="a"), path)
    np.savez("new.npz", x=x, y=y)
    assert loss in refused("--task=new.npz", f"--bases={path}", "--replace=a", f"--out={path}")


@pytest.mark.parametrize("by_replacing", [True, False])
def test_a_job_does_not_undo_what_another_has_saved(by_replacing, path):
    slow = solved(OTHER[0][:30], OTHER[1][:30], bases=path, replace="b")
    anew = solved(*OTHER, name="b", bases=solved(X, Y, name="a"))
    aj.save(solved(X, Y, bases=path, replace="a") if by_replacing else anew, path)
    with pytest.raises(aj.UserError, match="a newer version of the task a"):
        aj.save(slow, path)
    aj.save(solved(OTHER[0][:30], OTHER[1][:30], bases=path, replace="b"), path)


def test_a_command_may_go_back_to_earlier_settings(command):
    np.savez("set.npz", x=X, y=Y)
    for weight in ("none", "0=3", "none"):
        flags = ["--task=set.npz", "--arch=LINEAR", f"--class_weight={weight}", "--out=model.npz"]
        assert command(*flags)[0] == 0


def test_an_export_has_nothing_of_other_tasks_answers(tmp_path):
    base = aj.train(X, np.array(["alice", "bob", "carol"])[Y], arch="NN-8", max_epochs=1)
    both = aj.train(*OTHER, name="public", bases=base)
    aj.export(both, tmp_path / "public.npz", task="public")
    alone = aj.load(tmp_path / "public.npz")
    assert b"alice" not in (tmp_path / "public.npz").read_bytes()
    assert not any(array.any() for array in alone.columns[0].params["output"].values())
    np.testing.assert_array_equal(*(aj.predict(m, X).probabilities for m in (alone, both)))


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": -1},
        {"temperature": "x"},
        {"errors": {"test": 500}},
        {"shape": [10**5, 10**5, 1]},
        {"bases": "abc"},
        {"task": {"classes": [0, 0]}},
        {"task": {"pixel_max": 0}},
        {"task": {"rotation": "left"}},
        {"task": {"kind": "smells"}},
    ],
)
def test_a_senseless_header_is_refused(change, path):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    entry = header["columns"][-1]
    entry |= change | {"task": entry["task"] | change.get("task", {})}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(aj.UserError, match="damaged"):
        aj.load(path)


def test_a_file_that_would_unpack_to_many_times_its_size_is_refused(path):
    np.savez_compressed(path, **dict(np.load(path)), filler=np.zeros(10**7))
    with pytest.raises(aj.UserError, match="many times its size"):
        aj.load(path)


def test_an_export_is_replaced_by_its_grown_task_and_by_no_other(tmp_path):
    path, groups = tmp_path / "sent.npz", np.arange(90) // 2
    aj.export(solved(X[:60], Y[:60], groups=groups[:60]), path)
    assert "export cannot tell" in aj.evaluate(aj.load(path), X, Y).scored
    with pytest.raises(aj.UserError, match="other examples"):
        aj.export(solved(X[60:], Y[60:], groups=groups[60:]), path)
    aj.export(solved(X, Y), path)


def test_choosing_the_best_bases_does_not_cost_the_others(command, without_plots):
    base = aj.train(*OTHER, name="net", arch="NN-4-4", max_epochs=1)
    aj.save(solved(*OTHER, name="solved", bases=base), "both.npz")
    np.savez("new.npz", x=X, y=Y)
    flags = ["--bases=both.npz", "--best_bases=1", "--arch=BA-0-4", "--max_epochs=1"]
    status, _, log = command("--task=new.npz", *flags, "--controls=none", "--out=both.npz")
    assert status == 2 and "the task solved" in log
    assert aj.load("both.npz").tasks == ["net", "solved"]
