"""Jobs so small that starting and compiling are most of them, beside scikit-learn's MLP."""

import functools
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import abstraction_jax as aj
from abstraction_jax.report.table import Table
from benchmarks.timing import in_turns, run_command, run_python, seconds

TRAINING_ROWS, MANY_ROWS, CALLS, TASKS = 1300, 180_000, 500, 20


def measure() -> Iterator[Table]:
    lines = [
        [job, f"{ours:.3g}", f"{theirs:.3g}", peer, f"{ours / theirs:.2f}"]
        for job, ours, theirs, peer in (*_digits(), *_starting())
    ]
    header = ["job", "ours", "the peer's", "peer", "ours over the peer's"]
    yield Table("small_jobs", "Small jobs, in processor time on one core", header, lines)
    yield _sequence()


def _digits() -> Iterator[tuple[str, float, float, str]]:
    warnings.filterwarnings("ignore", module="sklearn")
    x, y = (array[:TRAINING_ROWS] for array in load_digits(return_X_y=True))
    peer, train = MLPClassifier((200, 100, 50), random_state=0), aj.train
    theirs = seconds(lambda: peer.fit(x, y))
    for call in ("first", "second"):
        yield f"{call} aj.train on the digits, s", seconds(lambda: train(x, y)), theirs, "MLP"

    ours, many = functools.partial(aj.predict, train(x, y)), np.resize(x, (MANY_ROWS, x.shape[1]))
    for job, rows, calls in (("one row, ms", x[:1], CALLS), (f"{MANY_ROWS:,} rows, ms", many, 1)):
        actions = {
            name: lambda f=f, rows=rows, calls=calls: [f(rows) for _ in range(calls)]
            for name, f in (("ours", ours), ("peer", peer.predict_proba))
        }
        times = in_turns(actions, rounds=5)
        yield f"aj.predict, {job}", 1e3 * times["ours"] / calls, 1e3 * times["peer"] / calls, "MLP"


def _starting() -> Iterator[tuple[str, float, float, str]]:
    theirs = min(run_python("-c", "import jax").processor_seconds for _ in range(3))
    for flag, status in (("--help", 0), ("--version", 0), ("--tsak=x", 2)):
        ours = min(run_command(flag, status=status).processor_seconds for _ in range(3))
        yield f"{flag}, s", ours, theirs, "import jax"


def _sequence() -> Table:
    """Lengthens one sequence, so that each command trains only the tasks that it adds."""
    x, y = load_digits(return_X_y=True)
    lines, total = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "digits.npz"), x=x[:200], y=y[:200])
        for count in (TASKS // 2, TASKS):
            tasks = ",".join(f"{path}:permute={seed}" for seed in range(count))
            flags = ("--arch=BA-8-8", "--base_arch=NN-8-8", "--max_epochs=5", "--workers=0")
            used = run_command(f"--sequence={tasks}", *flags, f"--workdir={folder}/work")
            total += used.processor_seconds
            lines.append([str(count), f"{total:.0f}"])
    return Table("sequence", "A sequence of tiny tasks", ["tasks", "processor seconds"], lines)
