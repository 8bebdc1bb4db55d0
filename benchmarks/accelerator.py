"""Checks and times the product on an accelerator: unattended, offline and within 8 minutes.

Each part has a process and a time limit of its own, so the others survive its failure. Without an
accelerator, the CPU rehearses every part at a reduced size.
"""

import concurrent.futures
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from abstraction_jax.execution import machine, workers
from abstraction_jax.report.table import Table
from benchmarks.accelerator_checks import CHECKS

CHECKING_SECONDS = 160  # For all the checks, which run side by side.
TIMING_SECONDS = {"accelerator_paper": 220, "accelerator_photos": 70}
PATIENCE_ON_A_CPU = 10  # A rehearsal may take this many times as long.

_SHARED = {"HF_HUB_OFFLINE": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_ON_THE_CPU = {"JAX_PLATFORMS": "cpu", "ABSTRACTION_JAX_BASE_DEVICE": "cpu"}


class FailedError(Exception):
    """A part has failed, for the reason in its message."""


def measure() -> Iterator[Table]:
    patience = PATIENCE_ON_A_CPU if workers.probe_devices().platform == "cpu" else 1
    started = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(max(machine.cores() // 2, 1)) as pool:
        deadline = started + patience * CHECKING_SECONDS
        checks = [pool.submit(_checked, name, deadline) for name in CHECKS]
        for check in concurrent.futures.as_completed(checks):
            print(*check.result(), sep=" | ", file=sys.stderr, flush=True)
    rows = [check.result() for check in checks]
    header = ["check", "outcome", "ran on", "difference", "allowed", "host memory, GB"]
    note = "A difference is the largest relative one among the check's arrays."
    yield Table("checks", "Against the CPU", header, list(rows), note)

    for name, seconds in TIMING_SECONDS.items():
        try:
            _run([f"benchmarks.{name}"], time.monotonic() + patience * seconds)
        except FailedError as error:
            rows.append([name, f"failed: {error}"])
    failures = [f"{name} {outcome}" for name, outcome, *_ in rows if outcome != "passed"]
    print(f"It took {time.monotonic() - started:.0f} seconds.", flush=True)
    if failures:
        raise SystemExit("\n".join(failures))


def _checked(name: str, deadline: float) -> list[str]:
    """Runs a check on the accelerator and on the CPU, and returns its row of the table."""

    def outputs(variables: Mapping[str, str]) -> dict[str, np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            _run(["benchmarks.accelerator_checks", name, folder], deadline, variables)
            return dict(np.load(Path(folder, "outputs.npz")))

    try:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            found, expected = pool.map(outputs, ({}, _ON_THE_CPU))
    except FailedError as error:
        return [name, f"failed: {error}", "", "", "", ""]
    device, memory = str(found.pop("device")), float(found.pop("peak_gb"))
    differences = {part: _difference(array, expected[part]) for part, array in found.items()}
    allowed = CHECKS[name].tolerance
    wrong = [part for part, difference in differences.items() if not difference <= allowed]
    outcome = f"failed: it differs in {', '.join(wrong)}" if wrong else "passed"
    largest = np.max(list(differences.values()))
    return [name, outcome, device, f"{largest:.0e}", f"{allowed:.0e}", f"{memory:.1f}"]


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(np.float64(found) - expected) / np.linalg.norm(expected))


def _run(arguments: list[str], deadline: float, variables: Mapping[str, str] = {}) -> None:
    """Runs a module, which prints to our own output. If it fails, its log is printed too."""
    try:
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            env={**os.environ, **_SHARED, **variables},
            stderr=subprocess.PIPE,
            text=True,
            timeout=max(deadline - time.monotonic(), 0),
        )
    except subprocess.TimeoutExpired as error:
        raise FailedError("it ran out of time") from error
    if done.returncode:
        print(done.stderr, file=sys.stderr, flush=True)
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise FailedError(f"{last_line[:200]} (exit code {done.returncode})")
