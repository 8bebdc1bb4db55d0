"""Ctrl-C, a closed pipe and a fork, on real processes."""

import os
import signal
import subprocess
import sys

import numpy as np
from samples import blobs

import abstraction_jax as aj

COMMAND = ["-m", "abstraction_jax", "--task=data.npz", "--arch=NN-4", "--workers=0"]


def start(folder, *arguments, **streams):
    x, y = blobs()
    np.savez(folder / "data.npz", x=x, y=y)
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, text=True, **streams)


def test_ctrl_c_while_jax_is_imported_ends_the_command(tmp_path):
    with start(tmp_path, "-X", "importtime", *COMMAND, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if "jaxlib" in line)
        process.send_signal(signal.SIGINT)
        log = process.stderr.read()
    assert process.returncode == 130 and "Stopped." in log and "Traceback" not in log


def test_a_closed_pipe_does_not_cost_the_model(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = (*COMMAND, "--max_epochs=1", "--out=model.npz")
    assert start(tmp_path, *line, stdout=writer, stderr=writer).wait() == 0
    os.close(writer)
    assert aj.load(tmp_path / "model.npz").tasks


def test_a_call_after_a_fork_raises_and_does_not_hang(tmp_path):
    script = (
        "import multiprocessing, abstraction_jax as aj, jax; jax.numpy.ones(2);"
        "pool = multiprocessing.get_context('fork').Pool(1);"
        "pool.apply_async(aj.stimuli, ('ang_crs', 2)).get(60)"
    )
    with start(tmp_path, "-c", script, stderr=subprocess.PIPE) as process:
        assert "UserError: This process was forked" in process.stderr.read()
