"""Shards, job scripts and watching, none of which needs a scheduler."""

import errno
import fcntl
import os
import shlex

import numpy as np
import pytest
from samples import REPOSITORY, TINY, blobs, flags, noise_dataset, read_csv, untrained

import abstraction_jax as aj
from abstraction_jax.execution import machine, scheduler
from abstraction_jax.execution.slurm import arrays, requests
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import parse_all
from abstraction_jax.planning.plan import plan
from abstraction_jax.planning.runs import with_prerequisites
from abstraction_jax.planning.sweep import plan_sweep
from abstraction_jax.store.workdir import Store

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture(scope="module")
def paper():
    experiments = plan_sweep(REPOSITORY / "launch" / "paper.csv", {}, Catalog())
    return with_prerequisites(run for each in experiments for run in each.runs)


def test_shards_are_disjoint_complete_and_balanced(paper):
    shards = [graph.shard(paper, f"{i}/7") for i in range(7)]
    assert sorted(run.id for shard in shards for run in shard) == sorted(run.id for run in paper)
    work = [sum(job.work for job in graph.missing(shard, lambda run: False)) for shard in shards]
    assert max(work) < 1.1 * min(work)
    assert len(graph.shard(paper, "bases")) == 6


def test_shards_start_from_built_bases_and_need_no_locks(command, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(524, "no locks here")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert "--nolocks" in command(*flags())[2]
    shards = ("bases", "1/3", "0/3", "2/3")
    logs = [command(*flags(shard=shard), "--nolocks")[2] for shard in shards]
    assert "on blt_srp: done" in logs[0] and "".join(logs).count(": done") == 3
    assert len(read_csv(tmp_path / "workdir" / "results.csv")) == 3


def test_arrays_respect_their_size_and_come_after_their_bases(paper):
    jobs, seen = graph.missing(paper, lambda run: False), set()
    for array in arrays.lay_out(jobs, groups_per_task=4, max_array_size=5):
        held = [job for task in array for job in task]
        assert len(array) <= 5 and all(len(task) <= 4 for task in array)
        assert {base.group for job in held for base in job.first.prerequisites} <= seen
        seen |= {job.id for job in held}
    assert seen == {job.id for job in jobs}


def test_a_request_gives_back_the_same_runs(tmp_path):
    x, y = blobs()
    np.savez(tmp_path / "set.npz", x=x, y=y)
    aj.save(untrained("NN-7-6-5", noise_dataset()), tmp_path / "base.npz")
    bases = [tmp_path / "base.npz", "ang_crs"]
    options = {"task": tmp_path / "set.npz", "bases": bases, "repetitions": 2, "paired_bases": True}
    catalog, store = Catalog(), Store(tmp_path / "workdir")
    runs = plan(parse_all(options), catalog).runs
    scheduler.copy_inputs(graph.missing(runs, store.is_finished), catalog, store, print)
    requests.write(tmp_path / "request.json", runs)
    again = requests.read(tmp_path / "request.json", store)
    assert [(r.id, r.task, r.outline) for r in again] == [(r.id, r.task, r.outline) for r in runs]


def test_a_dry_run_shows_scripts_in_which_paths_stay_text(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # So that no cluster of this machine's is asked anything.
    workdir = tmp_path / "it's $(touch x); 100%"
    options = {"slurm_sbatch": "--gres=gpu:1 --comment='a b'", "slurm_setup": "module load cuda"}
    status, out, _ = command(
        *flags(workdir=workdir, slurm_throttle=3, **options), "--slurm", "--dry_run"
    )
    assert status == 0 and not list(tmp_path.iterdir())
    bases, scratch, block, report = (
        shlex.split(line) for line in out.splitlines() if line.startswith("sbatch")
    )
    assert {"--array=0-0%3", "--gres=gpu:1", "--comment=a b"} <= set(bases)
    assert "--dependency=afterany:JOB1" in scratch, "a throttle puts the arrays in a row"
    assert "--dependency=afterany:JOB1:JOB2" in block
    assert "--dependency=afterany:JOB1:JOB2:JOB3" in report
    commands = [shlex.split(line) for line in out.splitlines() if "abstraction_jax.main" in line]
    assert all(f"--workdir={workdir}" in words for words in commands)
    assert len(commands) == out.count("module load cuda") == 4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"require_device": "tpu"}, "A tpu is required"),
        ({"shard": "3/3"}, "from 0 to n - 1"),
        ({"slurm": True, "slurm_sbatch": "--array=1-3"}, "--array=1-3"),
        ({"slurm_throttle": 2}, "needs --slurm"),
    ],
)
def test_bad_batch_settings_are_refused(change, words, refused):
    assert words in refused(*flags(**change))


def test_a_named_cluster_is_asked_too_and_our_own_allocation_is_not_passed_on(
    command, tmp_path, monkeypatch
):
    scripts = {
        "sbatch": 'case "$*" in *--quiet*) exit;; esac; echo "7$SLURM_MEM_PER_NODE;far"',
        "squeue": 'case "$*$SQUEUE_STATES" in --clusters=far*%i) echo 7_0;; esac',
        "scontrol": '[ "$1" = --clusters=far ]',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "99999")
    job = ("--task=ang_crs", "--slurm", "--slurm_sbatch=--quiet -M far")
    assert "Submitted job 7:" in command(*job)[1]
    assert "Nothing to submit" in command(*job)[1]


def test_workers_follow_a_slurm_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert machine.cores() == 1


def test_status_tells_done_from_failed(command):
    assert command(*flags(base_learning_rate=1e6))[0] == 1
    out = command("--mode=status")[1]
    assert "diverged" in out and "It needs" in out
    assert out.endswith("0 running, 2 failed, 0 waiting, 1 done\n")


def test_curves_are_written_for_tensorboard(tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    (row,) = aj.run(tmp_path, tensorboard=True, **TINY | {"arch": "NN-8-6-4", "bases": None}).rows
    content, errors = next(tmp_path.glob("tensorboard/*/events*")).read_bytes(), {}
    while content:  # A record is its length and a checksum, then its bytes and a checksum.
        end = 12 + int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12:end]), content[end + 4 :]
        for value in event.summary.value:
            if value.tag == "valid_error/repetition_0":
                errors[event.step] = value.simple_value
    assert list(errors) == [1, 2] and errors[row.best_epoch] == row.valid_error


def test_a_full_disk_is_a_message_and_damages_nothing(command, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def stored():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    assert command(*flags())[0] == 0
    before = stored()
    monkeypatch.setattr(os, "fsync", full)
    status, _, log = command(*flags(learning_rate=0.02))
    assert status == 2 and "No space left" in log and stored() == before
