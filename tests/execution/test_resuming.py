"""Stopping at any moment loses nothing, and running again ends with the same bits."""

import json
import signal
import subprocess
import time

import filelock
import psutil
import pytest
from samples import MAIN, TINY, flags, read_csv, run_process

import abstraction_jax as aj
from abstraction_jax.execution import runner
from abstraction_jax.execution.events import EpochDone, Note
from abstraction_jax.store.workdir import Store

pytestmark = pytest.mark.usefixtures("without_plots")

PLAIN = TINY | {"arch": "NN-8-6-4", "bases": None}
# Its members stop at different epochs.
GROUP = PLAIN | {"repetitions": 3, "max_epochs": 12, "patience": 3, "momentum": 0.5}
LONG = PLAIN | {"max_epochs": 250, "patience": 250, "rate_decay": 1}


def outcome(workdir):
    rows = read_csv(workdir / "results.csv")
    results = [json.loads((workdir / "runs" / r["run"] / "result.json").read_text()) for r in rows]
    return [(workdir / row["model"]).read_bytes() for row in rows], [r["curve"] for r in results]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    assert len({row.epochs for row in aj.run(workdir, **GROUP).rows}) > 1
    return outcome(workdir)


def interrupt(workdir, monkeypatch, epoch):
    def listener(event):
        if isinstance(event, EpochDone) and event.epoch == epoch:
            raise KeyboardInterrupt

    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        aj.run(workdir, listener=listener, **GROUP)
    return next(workdir.glob("checkpoints/*.npz"))


def notes_of_a_rerun(workdir):
    events = []
    assert not aj.run(workdir, listener=events.append, **GROUP).failures
    assert not list(workdir.glob("checkpoints/*.npz"))
    return " ".join(event.text for event in events if isinstance(event, Note))


def test_a_group_resumes_after_a_member_has_left(unbroken, tmp_path, monkeypatch):
    last = max(len(curve["valid_wrong"]) for curve in unbroken[1])
    interrupt(tmp_path, monkeypatch, last)
    assert f"resuming after epoch {last - 1}" in notes_of_a_rerun(tmp_path)
    assert outcome(tmp_path) == unbroken


def test_a_stop_between_two_members_results_changes_nothing(unbroken, tmp_path, monkeypatch):
    write = Store.write_result

    def write_and_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write_result", write_and_stop)
        aj.run(tmp_path, **GROUP)
    assert "resuming" in notes_of_a_rerun(tmp_path)
    assert outcome(tmp_path) == unbroken


def test_a_checkpoint_goes_when_its_runs_are_copied_from_a_search(tmp_path, monkeypatch):
    monkeypatch.setitem(GROUP, "repetitions", 1)
    path = interrupt(tmp_path, monkeypatch, 2)
    aj.run(tmp_path, **GROUP, search_rates=[0.01])
    assert path.exists()
    assert "resuming" not in notes_of_a_rerun(tmp_path)


def test_a_damaged_checkpoint_starts_again(unbroken, tmp_path, monkeypatch):
    path = interrupt(tmp_path, monkeypatch, 3)
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)
    assert "is damaged. Starting again" in notes_of_a_rerun(tmp_path)
    assert outcome(tmp_path) == unbroken


def test_a_checkpoint_of_other_data_starts_again(tmp_path, monkeypatch):
    path = interrupt(tmp_path, monkeypatch, 3)
    header, arrays = aj.files.read_archive(path)
    header["digests"]["train"] = "0" * 16
    aj.files.write_archive(path, header, arrays)
    assert "other data" in notes_of_a_rerun(tmp_path)


def test_a_group_that_another_command_holds_is_waited_for(unbroken, tmp_path, monkeypatch):
    lock = filelock.FileLock(interrupt(tmp_path, monkeypatch, 3).with_suffix(".lock"))
    assert aj.status(tmp_path) == [("waiting", "NN-8-6-4 on ang_crs", 3, "has a checkpoint")]
    lock.acquire()
    assert [entry.state for entry in aj.status(tmp_path)] == ["running"]

    def listener(event):
        assert not (isinstance(event, EpochDone) and lock.is_locked)
        if isinstance(event, Note) and "another command" in event.text:
            lock.release()

    assert not aj.run(tmp_path, listener=listener, **GROUP).failures
    assert not lock.is_locked and outcome(tmp_path) == unbroken


def start_until(pattern, folder, settings):
    process = subprocess.Popen([*MAIN, *flags(settings)], cwd=folder, stderr=subprocess.PIPE)
    while not list(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process, psutil.Process(process.pid).children()


def assert_gone(children):
    for child in psutil.wait_procs(children, timeout=0)[1]:
        deadline = time.monotonic() + 20
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_killed_command_resumes_to_the_same_bits(tmp_path):
    process, children = start_until("workdir/checkpoints/*.npz", tmp_path, LONG)
    process.kill()
    process.communicate()
    assert_gone(children)
    resumed = run_process(*flags(LONG), cwd=tmp_path)
    assert resumed.returncode == 0 and "resuming" in resumed.stderr
    assert run_process(*flags(LONG, workdir="whole"), cwd=tmp_path).returncode == 0
    assert outcome(tmp_path / "workdir") == outcome(tmp_path / "whole")


def test_sigterm_leaves_no_worker(tmp_path):
    process, children = start_until("workdir/checkpoints/*.lock", tmp_path, LONG)
    process.send_signal(signal.SIGTERM)
    log = process.communicate()[1].decode()
    assert process.returncode == 130 and "resume" in log and "Traceback" not in log
    assert_gone(children)


def test_a_killed_worker_fails_its_run_and_no_other(tmp_path):
    settings = TINY | {"workers": 1}
    process, children = start_until("workdir/checkpoints/*.lock", tmp_path, settings)
    next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
    log = process.communicate()[1].decode()
    assert process.returncode == 1 and "worker died" in log
    assert [row["task"] for row in read_csv(tmp_path / "workdir" / "results.csv")] == ["ang_crs"]
