"""What jobs are likely to take: in operations, in memory and on disk.

Time follows from the operations and a measured rate. A dry run times some matrix products to get
that rate, and a command that trains observes its own.
"""

import heapq
import timeit
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from abstraction_jax.data.dataset import SPLITS
from abstraction_jax.execution.allotment import Allotment
from abstraction_jax.execution.events import Workload
from abstraction_jax.planning import controls, costs
from abstraction_jax.planning.costs import FLOAT_BYTES
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.tasks import StimulusTask, Task
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store

# Work other than matrix products is counted as the operations that would take about as long.
_COMPILING = 5e11
_DRAWING_AN_IMAGE = 2e6
_SCORING_AND_SAVING = 5e10
_SOLVING_FOR_AN_EXAMPLE = 1.5e8
_MOST_EXAMPLES_SOLVED = 30_000  # Further ones add little to the time of a closed form.
_EFFICIENCY = 0.7  # A training step reaches about this part of the rate of plain products.

_WORKER_BYTES = 450_000_000  # What a worker usually holds. The budget allows it more, to be safe.
_REPORT_BYTES = 1_000_000
_RECORD_BYTES = 50_000


def workloads(jobs: Sequence[Job], store: Store) -> dict[str, Workload]:
    """Returns each job's work. Compiling and drawing count for the first job that needs them."""
    found, paid = {}, set[Hashable]()
    for job in jobs:
        run, task, operations = job.first, job.first.task, costs.operations(job.first)
        members = sum(not store.is_finished(each) for each in job.runs)
        setup = members * _SCORING_AND_SAVING + sum(task.sizes) * operations.bases
        if job.shape not in paid:
            setup += _COMPILING
        if isinstance(task, StimulusTask) and not (task in paid or _is_stored(task, store)):
            setup += _COMPILING + sum(task.sizes) * _DRAWING_AN_IMAGE
        paid |= {job.shape, task}

        epoch = 0.0
        if not run.head.takes_epochs:
            setup += _SOLVING_FOR_AN_EXAMPLE * min(run.sizes.train, _MOST_EXAMPLES_SOLVED)
        elif controls.method(run.method).trains:
            epoch = members * costs.epoch_work(run)
            if run.recipe.perturbs_input or not job.cache:  # The bases run on every batch.
                epoch += run.recipe.epoch_work(run.sizes.train, operations.bases)
        found[job.id] = Workload(setup, epoch, run.recipe.likely_epochs(run.sizes.train))
    return found


def of_busiest_worker(operations: Collection[float], workers: int) -> float:
    """Returns a worker's part of the jobs' operations. No job can be split between workers."""
    return max(sum(operations) / workers, *operations)


def operations_per_second() -> float:
    """Times one core on matrix products that are too small to be spread over several."""
    side = 64
    matrices = np.ones((side, side, side), np.float32)
    # The fastest of many short timings is the one that other programs did not disturb.
    seconds = min(timeit.repeat(lambda: matrices @ matrices, number=1, repeat=200))
    return _EFFICIENCY * 2 * side**4 / seconds


def memory(jobs: Sequence[Job], allotment: Allotment) -> int:
    """Returns the peak memory of all the workers together, in bytes."""
    largest = heapq.nlargest(allotment.workers, (job.memory for job in jobs))
    held = max(min(sum(largest), allotment.host_bytes), largest[0])
    return allotment.workers * _WORKER_BYTES + held


def disk(jobs: Sequence[Job], store: Store) -> int:
    """Returns how much the work directory will grow, apart from pretrained bases' activations."""
    tasks = {job.first.task for job in jobs if not _is_stored(job.first.task, store)}
    data = sum(map(costs.data_bytes, tasks))
    cached = {
        (base.id, job.first.task): sum(job.first.task.sizes) * sum(base.outline.footprint.units)
        for job in jobs
        for base in job.first.bases
        if job.cache and job.first.reads and base not in job.first.pretrained
    }
    kept = sum(path.stat().st_size for path in store.activations.glob("*/*.npy"))
    room = max(int(store.activations_gb * 1e9) - kept, 0)
    activations = min(FLOAT_BYTES * sum(cached.values()), room)
    runs = [run for job in jobs for run in job.runs if not store.is_finished(run)]
    # A model file holds the weights of its bases too.
    weights = sum(each.outline.footprint.stored for run in runs for each in (run, *run.bases))
    return data + activations + FLOAT_BYTES * weights + _RECORD_BYTES * len(runs) + _REPORT_BYTES


def _is_stored(task: Task, store: Store) -> bool:
    return all(DataStore(store, print).has(task, split) for split in SPLITS)
