"""Against a real Slurm cluster, which `.ci/slurm.sh` starts."""

import os
import subprocess
import time

import pytest
from samples import TINY, flags, read_csv

import abstraction_jax as aj

# Opt-in, so that running the tests on a login node submits nothing to a shared cluster.
pytestmark = pytest.mark.skipif(
    "ABSTRACTION_JAX_TEST_SLURM" not in os.environ,
    reason="needs a private Slurm cluster: run `.ci/slurm.sh pytest`",
)


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.1)


def job_ids(out):
    return [line.split()[2].rstrip(":") for line in out.splitlines()]


def wait_for(jobs):
    wait_until(lambda: not set(jobs) & set(slurm("squeue", "-h", "-o%F").split()))


def test_a_sweep_runs_in_order_and_a_failure_cancels_only_what_needs_it(command, tmp_path):
    workdir = tmp_path / "it's $(touch x) 5%j"
    (tmp_path / "sweep.csv").write_text("base_learning_rate\n0.01\n1e6\n")
    options = {"workdir": workdir, "sweep": "sweep.csv", "controls": "none"}
    arguments = [*flags(slurm_setup="echo ready", slurm_groups_per_task=2, **options), "--slurm"]
    status, out, _ = command(*arguments, "--slurm_sbatch=--hold")
    jobs = job_ids(out)
    assert status == 0 and len(jobs) == 3
    assert "Nothing to submit" in command(*arguments)[1]
    assert {(e.state, e.detail[:9]) for e in aj.status(workdir)} == {("waiting", "Slurm job")}

    slurm("scontrol", "release", ",".join(jobs))
    wait_for(jobs)
    ended = sorted((row["method"], row["diverged"]) for row in read_csv(workdir / "results.csv"))
    assert ended == [("block", "False"), ("scratch", "False"), ("scratch", "True")]
    assert [entry.state for entry in aj.status(workdir)] == ["failed", "failed", "done", "done"]
    assert [log.read_text()[:5] for log in workdir.glob("slurm/*.log")] == ["ready"] * 3
    assert (workdir / "report.html").exists() and not (tmp_path / "x").exists()


def test_more_tasks_than_an_array_may_have_are_all_accepted(command, tmp_path):
    (tmp_path / "sweep.csv").write_text("seed\n1\n2\n3\n")
    out = command("--task=ang_crs", "--sweep=sweep.csv", "--slurm", "--slurm_sbatch=--hold")[1]
    slurm("scancel", *job_ids(out))
    assert "in 2 tasks" in out and "in 1 tasks" in out


def test_a_job_near_its_time_limit_is_requeued_and_resumes(command, tmp_path):
    long = TINY | {"arch": "NN-8-6-4", "bases": None, "max_epochs": 600, "patience": 600}
    jobs = job_ids(command(*flags(long), "--slurm")[1])
    wait_until(lambda: list(tmp_path.glob("workdir/checkpoints/*.npz")))
    slurm("scancel", "--batch", "--signal=USR1", jobs[0])  # What Slurm sends before the limit.
    wait_for(jobs)
    assert "resuming" in (tmp_path / "workdir" / "slurm" / f"{jobs[0]}_0.log").read_text()
    assert [row["epochs"] for row in read_csv(tmp_path / "workdir" / "results.csv")] == ["600"]
