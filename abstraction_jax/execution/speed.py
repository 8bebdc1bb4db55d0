"""Times this machine: against the core of `planning/durations.py`, and on pretrained bases."""

import concurrent.futures
import statistics
import time
from typing import NamedTuple

import numpy as np

from abstraction_jax.data.dataset import Split
from abstraction_jax.execution import machine
from abstraction_jax.models.pretrained import network as networks

_SIDE = 64  # Products this small stay on one thread.
_SOURCE = "def f(a, b):\n    return [x * a + b for x in range(a) if x % 2]\n" * 100
# What the two probes take on the reference core, in seconds.
_PRODUCTS_THERE = 0.48e-3
_COMPILING_THERE = 3.6e-3
_WINDOW_SECONDS = 0.4
_PARALLEL_EFFICIENCY = 0.8


class Speed(NamedTuple):
    slowness: float  # A core's time for some work, over that of the reference core.
    share: float  # Of a core, that each worker would get beside what is running now.


def measure(workers: int) -> Speed:
    """Training is part matrix products and part branching code, so there is a probe for each."""
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        products, shares = zip(*pool.map(_products, range(workers)), strict=True)
    compiling = min(_compiling() for _ in range(5))
    ratios = (statistics.median(products) / _PRODUCTS_THERE, compiling / _COMPILING_THERE)
    return Speed(statistics.geometric_mean(ratios), min(statistics.fmean(shares), 1))


def pretrained(network: networks.PretrainedNetwork, examples: Split) -> float:
    """Returns the seconds that a network takes for one example, with all the cores to itself."""
    rows = np.linspace(0, len(examples) - 1, min(networks.BATCH_SIZE, len(examples)), dtype=int)
    for _ in ("to load it", "to time it"):
        started, used = time.perf_counter(), time.process_time()
        list(networks.run({network: rows}, examples))
    elapsed, used = time.perf_counter() - started, time.process_time() - used
    return min(elapsed, used / (_PARALLEL_EFFICIENCY * machine.cores())) / len(rows)


def _products(_: int) -> tuple[float, float]:
    """Returns the processor's time for some products, and the share of a core that they got."""
    a, b, out = np.ones((3, _SIDE, _SIDE, _SIDE), np.float32)
    started, used, rounds = time.perf_counter(), time.thread_time(), 0
    while (elapsed := time.perf_counter() - started) < _WINDOW_SECONDS or not rounds:
        np.matmul(a, b, out=out)
        rounds += 1
    used = time.thread_time() - used
    return used / rounds, used / elapsed


def _compiling() -> float:
    started = time.thread_time()
    compile(_SOURCE, "probe", "exec")
    return max(time.thread_time() - started, 1e-6)
