"""Times the steps of the paper's packs, and projects the time that the whole paper trains for.

A step is taken to cost a fixed time, and some more for each weight in its pack. That line is fitted
to this device's times, and also to those of an H100, which the published results hold.
"""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from abstraction_jax.execution import devices
from abstraction_jax.planning import costs
from abstraction_jax.planning.jobs import Job, missing
from abstraction_jax.planning.selection import Selection
from abstraction_jax.report.table import Table
from abstraction_jax.store import results
from abstraction_jax.training.fit import fit
from abstraction_jax.training.loop import MOST_WASTED_WORK
from abstraction_jax.training.problem import Problem
from benchmarks.accelerator_checks import blob_dataset, peak_gb, untrained_bases

RESULTS = Path(__file__).parent.parent / "docs" / "results"
WORKERS_ON_THE_H100 = 3  # They took turns, so each published time is this many times the device's.
FULL_SIZE = 330_000

Pack = Sequence[Job]


class Work(NamedTuple):
    compilations: int
    steps: int
    updates: int  # Of single weights, with those that pad a network or have stopped.


def measure() -> Iterator[Table]:
    jobs = missing(Selection.of("launch/paper.csv", controls="none").runs, lambda run: False)
    packs = _packs(dataclasses.replace(job, on_accelerator=True) for job in jobs)
    timed, lines = [], []
    for pack, compiling, step in _timed([p for p in packs if p[0].first.sizes.train == FULL_SIZE]):
        timed.append((_weights(pack), step))
        numbers = (f"{_weights(pack) / 1e6:.1f}", f"{compiling:.0f}", f"{1e6 * step:.0f}")
        lines.append([str(pack[0].first.arch), str(len(pack)), *numbers])
        print(*lines[-1], sep=" | ", flush=True)
    header = ["pack", "conditions", "million weights", "seconds to start", "microseconds a step"]
    note = f"{'; '.join(devices.environment().values())}. Host memory: {peak_gb():.1f} GB."
    yield Table("steps", "The paper's packs", header, lines, note)
    fits = {"an H100": _line(_steps_on_the_h100()), "this device": _line(timed)}
    yield _projection(_packs(jobs), packs, _published_epochs(jobs), fits)


def _packs(jobs: Iterable[Job]) -> list[Pack]:
    by_shape = collections.defaultdict(list)
    for job in jobs:
        by_shape[job.shape].append(job)
    return list(by_shape.values())


def _weights(pack: Pack) -> int:
    largest = max(job.first.outline.footprint.stored for job in pack)
    return largest * sum(len(job.runs) for job in pack)


def _timed(packs: Sequence[Pack]) -> Iterator[tuple[Pack, float, float]]:
    """Yields each pack with the seconds until its first epoch has ended, and those of a step."""
    is_rehearsal = jax.default_backend() == "cpu"
    examples = 1_000 if is_rehearsal else 40_000
    tasks = {job.first.task for pack in packs for job in pack}
    # The validation set is in the paper's proportion, since an epoch's time includes it.
    data = {task: blob_dataset(examples, examples // 33, i) for i, task in enumerate(tasks)}
    bases = dict(zip(tasks, untrained_bases(blob_dataset(20, 20), len(tasks)), strict=True))
    for whole in packs:
        pack = [whole[0], whole[-1]] if is_rehearsal else whole
        problems = []
        for run, *others in (job.runs for job in pack):
            read = tuple(bases[base.task] for base in run.trained_bases)
            members = range(1 + len(others))
            problems.append(
                Problem(data[run.task], run.arch, run.recipe, read, repetitions=members)
            )
        started = time.perf_counter()
        epochs = itertools.islice(fit(problems), 0, None, len(pack))
        next(epochs)
        warm = time.perf_counter()
        next(epochs)
        steps = examples // pack[0].first.recipe.batch_size
        yield pack, warm - started, (time.perf_counter() - warm) / steps


def _steps_on_the_h100() -> Iterator[tuple[int, float]]:
    """Yields the weights and the step's seconds for Table 1, which had a pack for each network."""
    rows = results.read(RESULTS / "rejecting.csv")
    for arch in {row.arch for row in rows if not row.bases}:
        pack = [row for row in rows if row.arch == arch]
        steps = max(row.epochs for row in pack) * FULL_SIZE // pack[0].recipe.batch_size
        seconds = sum(row.seconds for row in pack) / WORKERS_ON_THE_H100
        yield sum(row.trainable_params for row in pack), seconds / steps


def _line(steps: Iterable[tuple[int, float]]) -> tuple[float, float]:
    """Returns a step's fixed seconds, and its seconds for each weight."""
    each, fixed = np.polyfit(*zip(*steps, strict=True), deg=1)
    return fixed, each


def _published_epochs(jobs: Sequence[Job]) -> dict[str, int]:
    """Returns for each job the epochs of its slowest published repetition."""
    epochs = {row.run: row.epochs for row in results.read(RESULTS / "paper.csv")}
    return {job.id: max(epochs[run.id] for run in job.runs) for job in jobs}


def _work(pack: Pack, epochs: Mapping[str, int], most_wasted: float) -> Work:
    """Follows a pack as the training loop does, which drops stopped groups now and then."""
    run, compilations, updates = pack[0].first, 1, 0
    steps, last = run.sizes.train // run.recipe.batch_size, max(epochs[job.id] for job in pack)
    for epoch in range(last):
        stopped = [job for job in pack if epochs[job.id] <= epoch]
        if sum(len(job.runs) * costs.epoch_work(job.first) for job in stopped) > most_wasted:
            pack, compilations = [job for job in pack if job not in stopped], compilations + 1
        updates += steps * _weights(pack)
    return Work(compilations, steps * last, updates)


def _projection(
    unpadded: Sequence[Pack],
    padded: Sequence[Pack],
    epochs: Mapping[str, int],
    fits: Mapping[str, tuple[float, float]],
) -> Table:
    lines = []
    for name, packs, most_wasted in (
        ("one for each shape, kept whole", unpadded, np.inf),
        ("padded, and dropping stopped groups", padded, MOST_WASTED_WORK),
    ):
        work = Work(*np.sum([_work(pack, epochs, most_wasted) for pack in packs], axis=0))
        counts = (
            len(packs),
            work.compilations,
            f"{work.steps / 1e6:.1f}",
            f"{work.updates / 1e12:.0f}",
        )
        seconds = (fixed * work.steps + each * work.updates for fixed, each in fits.values())
        lines.append([name, *map(str, counts), *(f"{each / 60:.1f}" for each in seconds)])
    header = ["packs", "number", "compilations", "million steps", "trillion updates"]
    header += [f"minutes on {device}" for device in fits]
    note = " ".join(
        f"On {device}, a step takes {1e6 * fixed:.0f} microseconds, and {1e12 * each:.1f} more for "
        "each million weights."
        for device, (fixed, each) in fits.items()
    )
    note += " Drawing the images, compiling and saving add to these minutes."
    return Table("projection", "The whole paper's training, projected", header, lines, note)


if __name__ == "__main__":
    for table in measure():
        print(table.markdown(), flush=True)
