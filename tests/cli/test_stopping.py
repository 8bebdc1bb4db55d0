"""Ctrl-C and a closed pipe, on real processes."""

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
