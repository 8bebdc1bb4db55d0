"""Times the real command line, and watches the memory of all its processes."""

import contextlib
import subprocess
import sys
import time
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    peak_gb: float  # Resident memory, summed over processes. Mapped data files count.
    log: str


def run_command(*flags: str) -> Usage:
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "abstraction_jax.main", *flags]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with contextlib.suppress(subprocess.TimeoutExpired):
            log = process.communicate(timeout=0.25)[1]
            break
    if process.returncode:
        raise RuntimeError(log)
    return Usage(time.perf_counter() - started, peak / 1e9, log)
