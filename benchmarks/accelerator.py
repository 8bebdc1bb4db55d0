"""Checks the default device against the CPU, times its step, and projects the whole paper.

It needs only the core dependencies. Without an accelerator, the device is the CPU itself.
"""

import collections
import dataclasses
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from abstraction_jax.data.dataset import SPLITS, Dataset, Split
from abstraction_jax.execution import devices
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base
from abstraction_jax.models.model import columns_of
from abstraction_jax.planning.tasks import StimulusTask
from abstraction_jax.report import conditions
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.table import Table
from abstraction_jax.stimulus import generator
from abstraction_jax.store import results
from abstraction_jax.training import loop
from abstraction_jax.training.problem import Problem
from abstraction_jax.training.recipe import Recipe

NETWORKS = ("NN-200-100-50", "BA-0-50-50", "BA-0-0-50")
REPETITIONS, BATCH, CHECKED_STEPS = 5, Recipe().batch_size, 10
EXAMPLES, HELD_OUT = 20_000, 600  # In the paper's proportion.
WEIGHT_TOLERANCE = 1e-5
PUBLISHED_RUNS = Path(__file__).parent.parent / "docs" / "results" / "rejecting.csv"

Times = Mapping[int, float]  # Seconds for one step of one network, by the size of the pack.


def measure() -> Iterator[Table]:
    data = _stimuli(EXAMPLES)
    untrained = Problem(data, Architecture.parse(NETWORKS[0]), repetitions=range(3))
    bases = columns_of(untrained.models(untrained.start()))
    yield _agreement(bases)

    packs = (1, 2) if jax.default_backend() == "cpu" else (1, 9)
    times = {
        name: {pack: _step(_problem(name, data, bases), pack) for pack in packs}
        for name in NETWORKS
    }
    lines = [[name, *(f"{1e6 * t:.1f}" for t in each.values())] for name, each in times.items()]
    header = ["network", *(f"--pack={pack}" for pack in packs)]
    note = "; ".join(devices.environment().values())
    yield Table("packs", "Microseconds for one step of one network", header, lines, note)
    yield _projection(times)


def _stimuli(count: int) -> Dataset:
    task, sizes = StimulusTask("ang_crs"), (count, HELD_OUT, HELD_OUT)
    made = (generator.generate(task.name, n, s) for s, n in zip(SPLITS, sizes, strict=True))
    return Dataset(task.card, *(Split(each.images[..., None], each.labels) for each in made))


def _problem(name: str, data: Dataset, bases: tuple[Base, ...]) -> Problem:
    arch = Architecture.parse(name)
    return Problem(
        data, arch, Recipe(), bases if arch.is_block else (), repetitions=range(REPETITIONS)
    )


def _agreement(bases: tuple[Base, ...]) -> Table:
    here = _stimuli(CHECKED_STEPS * BATCH)
    with jax.default_device(jax.devices("cpu")[0]):
        data = _stimuli(CHECKED_STEPS * BATCH)
    differing = np.mean(np.abs(here.train.inputs.astype(int) - data.train.inputs) > 1)
    lines = [["stimuli: pixels that differ by over 1 of 255", f"{differing:.1%}"]]
    # On bright images the sparsity term is so steep that rounding errors grow within a few steps.
    data = data._replace(train=Split(data.train.inputs // 8, data.train.labels))

    def weights(name: str) -> np.ndarray:
        # New objects, since a column keeps its weights on the device where it first ran.
        problem = _problem(name, data, tuple(map(dataclasses.replace, bases)))
        (group,) = next(loop.train(problem.learner, [problem.start()]))
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(group.state.params)])

    for name in NETWORKS:
        with jax.default_device(jax.devices("cpu")[0]):
            expected = weights(name)
        difference = np.abs(weights(name) - expected).max()
        if not difference < WEIGHT_TOLERANCE:
            raise SystemExit(
                f"After {CHECKED_STEPS} steps, {name} is {difference:.1g} from the CPU's."
            )
        lines.append([f"{name}: weights after {CHECKED_STEPS} steps", f"{difference:.0e}"])
    return Table("agreement", f"{jax.devices()[0]} against the CPU", ["", "difference"], lines)


def _step(problem: Problem, pack: int) -> float:
    epochs = loop.train(problem.learner, [problem.start() for _ in range(pack)])
    next(epochs)  # It compiles.
    started = time.perf_counter()
    next(epochs)
    return (time.perf_counter() - started) / (pack * REPETITIONS * (EXAMPLES // BATCH))


def _projection(times: Mapping[str, Times]) -> Table:
    """Gives each published run the time of the measured network that is nearest in operations."""
    rows = [row for row in results.read(PUBLISHED_RUNS) if not row.base_settings]
    flops = {
        name: statistics.median(row.train_flops for row in rows if row.arch == name)
        for name in times
    }
    by_shape = collections.defaultdict(list)  # Only groups of one shape share a program.
    for group in conditions.group(rows):
        first = group.first
        by_shape[first.arch, len(first.base_names), first.train_size].append(group)

    def seconds(pack: Sequence[Condition]) -> float:
        row, epochs = pack[0].first, [row.epochs for group in pack for row in group.rows]
        like = min(flops, key=lambda name: abs(np.log(flops[name] / row.train_flops)))
        step = np.interp(len(pack), list(times[like]), list(times[like].values()))
        if jax.default_backend() == "cpu":
            step, trained = step * row.train_flops / flops[like], sum(epochs)
        else:  # Launching kernels takes the time, and a pack runs until its last member stops.
            trained = len(epochs) * max(epochs)
        return step * trained * row.train_size / BATCH

    lines = []
    for size in times[NETWORKS[0]]:
        packs = (g[i : i + size] for g in by_shape.values() for i in range(0, len(g), size))
        lines.append([str(size), f"{sum(map(seconds, packs)) / 60:.0f}"])
    note = (
        "Training on one device, with the published runs' epochs. Compiling and drawing add to it."
    )
    return Table("projection", "The whole paper, projected", ["--pack", "minutes"], lines, note)
