"""Times this machine: against the core of `planning/durations.py`, and on pretrained bases."""

import concurrent.futures
import statistics
import time
import timeit
from typing import NamedTuple

import numpy as np

from abstraction_jax.data.dataset import Split
from abstraction_jax.execution import machine
from abstraction_jax.models.pretrained import network as networks

_SIDE = 64  # Products this small stay on one thread.
_SOURCE = "def f(a, b):\n    return [x * a + b for x in range(a) if x % 2]\n" * 10
# What the two probes take on the reference core, in seconds.
_PRODUCTS_THERE = 0.46e-3
_COMPILING_THERE = 0.305e-3
_WINDOW_SECONDS = 0.4
_STEADINESS = 0.9  # The share of its best pace that a core keeps up with nothing else to do.
_PARALLEL_EFFICIENCY = 0.8


class Speed(NamedTuple):
    slowness: float  # A core's time for some work, over that of the reference core.
    share: float  # Of a core, that each worker would get beside what is running now.


def measure(workers: int) -> Speed:
    """Training is part matrix products and part branching code, so there is a probe for each."""
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        products, shares = zip(*pool.map(_products, range(workers)), strict=True)
    # The least of many short times is the one that other programs did not disturb.
    compiling = min(timeit.repeat(lambda: compile(_SOURCE, "", "exec"), number=1, repeat=200))
    ratios = (statistics.median(products) / _PRODUCTS_THERE, compiling / _COMPILING_THERE)
    return Speed(statistics.geometric_mean(ratios), min(statistics.fmean(shares) / _STEADINESS, 1))


def pretrained(network: networks.PretrainedNetwork, examples: Split) -> float:
    """Returns the seconds that a network takes for one example, with all the cores to itself."""
    rows = np.linspace(0, len(examples) - 1, min(networks.BATCH_SIZE, len(examples)), dtype=int)
    for _ in ("to load it", "to time it"):
        started, used = time.perf_counter(), time.process_time()
        list(networks.run({network: rows}, examples))
    elapsed, used = time.perf_counter() - started, time.process_time() - used
    return min(elapsed, used / (_PARALLEL_EFFICIENCY * machine.cores())) / len(rows)


def _products(_: int) -> tuple[float, float]:
    """Returns the least time for some products, and the share of that pace which is kept up."""
    a, b, out = np.ones((3, _SIDE, _SIDE, _SIDE), np.float32)
    ticks = [time.perf_counter()]
    while ticks[-1] - ticks[0] < _WINDOW_SECONDS:
        np.matmul(a, b, out=out)
        ticks.append(time.perf_counter())
    rounds = np.diff(ticks)
    return float(rounds.min()), float(rounds.min() / rounds.mean())
