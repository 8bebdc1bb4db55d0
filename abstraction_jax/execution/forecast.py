"""What jobs are likely to take: in time on the reference core, in memory and on disk."""

import collections
import heapq
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from abstraction_jax.data.dataset import SPLITS
from abstraction_jax.execution.allotment import Allotment
from abstraction_jax.execution.events import Expected
from abstraction_jax.planning import controls, durations
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.tasks import StimulusTask
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store

_WORKER_BYTES = 450_000_000  # What one usually holds. The budget allows it more, to be safe.
_REPORT_BYTES = 1_000_000
_RECORD_BYTES = 50_000
_FLOAT_BYTES = 4


class _Need(NamedTuple):
    """Something that jobs share, so that only the first of them pays for it."""

    what: Hashable
    seconds: float
    data_bytes: int = 0
    activation_bytes: int = 0
    in_each_worker: bool = False


def expected(jobs: Sequence[Job], store: Store, workers: int) -> dict[str, Expected]:
    """Returns what each job will do, in the order of `jobs`."""
    found = {}
    for job, needs in zip(jobs, _unmet_needs(jobs, store, workers), strict=True):
        runs = [run for run in job.runs if not store.is_finished(run)]
        fixed = sum(need.seconds for need in needs) + sum(map(durations.recording, runs))
        # A search's winning trial is copied, and not trained again.
        has_twins = job.first.trials and not any(trial.sample for trial in job.first.trials)
        members = len(runs) - sum(bool(has_twins) and run.repetition == 0 for run in runs)
        if job.first.arch.is_closed_form:
            fixed, members = fixed + durations.solving(job.first), 0
        elif not controls.method(job.first.method).trains:
            members = 0
        after = tuple(run.group for run in job.first.prerequisites)
        epoch, epochs = durations.epoch(job), job.first.recipe.likely_epochs(job.first.sizes.train)
        found[job.id] = Expected(fixed, epoch, epochs, members, after)
    return found


def wall_seconds(jobs: Mapping[str, Expected], workers: int) -> float:
    """Hands jobs out in their order, each to the worker that is free first."""
    free, ends = [0.0] * workers, dict[str, float]()
    for name, job in jobs.items():
        start = max([free[0], *(ends.get(other, 0) for other in job.after)])
        ends[name] = start + job.seconds
        heapq.heapreplace(free, ends[name])
    return max(free)


def memory(jobs: Sequence[Job], allotment: Allotment) -> int:
    """Returns the peak of all the workers together."""
    largest = heapq.nlargest(allotment.workers, (job.memory for job in jobs))
    held = max(min(sum(largest), allotment.host_bytes), largest[0])
    return allotment.workers * _WORKER_BYTES + held


def disk(jobs: Sequence[Job], store: Store) -> int:
    """Returns how much the work directory will grow."""
    needs = [need for of_job in _unmet_needs(jobs, store, 1) for need in of_job]
    kept = sum(path.stat().st_size for path in store.activations.glob("*/*.npy"))
    room = max(int(store.activations_gb * 1e9) - kept, 0)
    activations = min(sum(need.activation_bytes for need in needs), room)
    runs = (run for job in jobs for run in job.runs if not store.is_finished(run))
    data = sum(need.data_bytes for need in needs)
    return data + activations + sum(map(_folder_bytes, runs)) + _REPORT_BYTES


def _folder_bytes(run: Run) -> int:
    """A model file holds its bases too."""
    weights = sum(each.outline.footprint.stored for each in (run, *run.bases))
    return _FLOAT_BYTES * weights + _RECORD_BYTES


def _unmet_needs(jobs: Sequence[Job], store: Store, workers: int) -> Iterator[list[_Need]]:
    paid: collections.Counter[Hashable] = collections.Counter()
    for job in jobs:
        needs = {need.what: need for need in _needs(job, store)}.values()
        yield [need for need in needs if paid[need.what] < (workers if need.in_each_worker else 1)]
        paid.update(need.what for need in needs)


def _needs(job: Job, store: Store) -> Iterator[_Need]:
    task = job.first.task
    yield _Need((job.shape, len(job.runs)), durations.compiling(job), in_each_worker=True)
    if not all(DataStore(store, print).has(task, split) for split in SPLITS):
        size = sum(task.sizes) * math.prod(task.card.shape) * task.bytes_per_value
        if isinstance(task, StimulusTask):
            yield _Need("generator", durations.COMPILING_THE_GENERATOR, in_each_worker=True)
            yield _Need(task.name, durations.COMPILING_A_TASK)
            yield _Need(task, sum(task.sizes) * durations.DRAWING_AN_IMAGE, size)
        else:
            yield _Need(task, 0, size)
    columns = [base for base in job.first.bases if base not in job.first.pretrained]
    for base in columns if job.cache and job.first.reads else ():
        size = sum(task.sizes) * _FLOAT_BYTES * sum(base.outline.footprint.units)
        is_kept = size <= store.activations_gb * 1e9
        what = (base.id, task, None if is_kept else job.id)
        seconds = sum(task.sizes) * durations.forward(base.outline)
        yield _Need(what, seconds, activation_bytes=size * is_kept)
