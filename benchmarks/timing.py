"""Times calls and whole commands, and watches the memory of all of a command's processes."""

import contextlib
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import psutil

Clock = Callable[[], float]


class Usage(NamedTuple):
    seconds: float
    peak_gb: float  # Resident memory, summed over processes. Mapped data files count.
    log: str
    processor_seconds: float


def seconds(action: Callable[[], object], clock: Clock = time.process_time) -> float:
    """Times a call, by default in processor time, which other work disturbs least."""
    started = clock()
    action()
    return clock() - started


def in_turns(
    actions: Mapping[str, Callable[[], object]], rounds: int = 3, clock: Clock = time.process_time
) -> dict[str, float]:
    """Returns median `seconds` after a warm-up. Turns let a slow spell reach all of them alike."""
    times = [[seconds(action, clock) for action in actions.values()] for _ in range(rounds + 1)]
    return dict(zip(actions, map(statistics.median, zip(*times[1:], strict=True)), strict=True))


def run_command(*flags: str, status: int = 0) -> Usage:
    return run_python("-m", "abstraction_jax", *flags, status=status)


def run_python(*arguments: str, status: int = 0) -> Usage:
    started, peak, used = time.perf_counter(), 0, _used_by_children()
    command = [sys.executable, *arguments]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with contextlib.suppress(subprocess.TimeoutExpired):
            log = process.communicate(timeout=0.25)[1]
            break
    if process.returncode != status:
        raise RuntimeError(log)
    return Usage(time.perf_counter() - started, peak / 1e9, log, _used_by_children() - used)


def family_time() -> float:
    """Returns the processor time of this process and of its children that have ended."""
    return time.process_time() + _used_by_children()


def _used_by_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
