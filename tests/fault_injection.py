"""Kills a small sweep at random moments, and checks that it ends as an unbroken one does.

python tests/fault_injection.py --kills=50
"""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from samples import MAIN, blobs, read_csv

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def sweep(folder, epochs):
    x, y = blobs(400, classes=4)
    noisy = np.where(np.arange(400) % 5, y, y[::-1])  # So that repetitions stop at different times.
    np.savez(folder / "set.npz", x=x, y=noisy)
    (folder / "sweep.csv").write_text("learning_rate\n0.001\n0.003\n")
    task = [f"--task={folder}/set.npz:rotate=90", f"--bases={folder}/set.npz", "--controls=none"]
    networks = ["--arch=BA-4-4", "--base_arch=NN-8-6", "--repetitions=2"]
    length = [
        f"--{base}{name}"
        for base in ("", "base_")
        for name in (f"patience={epochs}", f"max_epochs={2 * epochs}")
    ]
    return [*MAIN, f"--sweep={folder}/sweep.csv", *task, *networks, *length]


def start(command, workdir):
    return psutil.Popen(
        [*command, f"--workdir={workdir}"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def outcome(workdir):
    rows = [row | {"seconds": None} for row in read_csv(workdir / "results.csv")]
    return rows, [(workdir / row["model"]).read_bytes() for row in rows]


def finish(command, workdir):
    process = start(command, workdir)
    log = process.communicate()[1]
    assert process.returncode == 0, log
    return outcome(workdir)


def strike(process, chance):
    """Sends a random signal to the command, to one of its children or to all. Says which."""
    sent, target = chance.choice(SIGNALS), chance.choice(["command", "child", "all"])
    if target == "all":
        os.killpg(process.pid, sent)
    elif target == "child" and (children := process.children()):
        os.kill(children[-1].pid, sent := signal.SIGKILL)
    else:
        target = "command"
        process.send_signal(sent)
    return f"{sent.name} to {target}"


def run(folder, kills, seed, epochs, reach=0.8, flags=(), say=print):
    """Returns how often the sweep was brought to its end. Each time, it starts again afresh.

    A kill comes at a random moment, up to `reach` times as late as the unbroken sweep's end.
    """
    chance, command = random.Random(seed), [*sweep(folder, epochs), *flags]
    started = time.monotonic()
    expected = finish(command, folder / "unbroken")
    longest = reach * (time.monotonic() - started)
    rounds = done = 0
    while done < kills:
        process = start(command, folder / str(rounds))
        try:
            log = process.communicate(timeout=(moment := chance.uniform(0, longest)))[1]
        except subprocess.TimeoutExpired:
            done, how = done + 1, strike(process, chance)
            log = process.communicate()[1]  # Returns once every process with the pipe has gone.
            stage = ", in training" if "validation error" in log else ""
            say(f"{done}: {how} after {moment:.2f} s{stage}")
        else:
            assert process.returncode == 0, log
            assert outcome(folder / str(rounds)) == expected
            rounds += 1
    assert finish(command, folder / str(rounds)) == expected
    return rounds + 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        rounds = run(Path(name), arguments.kills, arguments.seed, epochs=150)
    print(f"{arguments.kills} kills in {rounds} sweeps: all have the unbroken weights and errors.")
