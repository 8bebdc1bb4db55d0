"""Asking for runs builds what is missing and reuses the rest, as `make` does."""

import contextlib
import functools
import multiprocessing.connection
import time

from abstraction_jax.data.dataset import SPLITS
from abstraction_jax.errors import UserError
from abstraction_jax.execution import machine, resources, status, workers
from abstraction_jax.execution.events import Ended, Listener, Planned, to_all
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.scheduling import Schedule
from abstraction_jax.models import model_file
from abstraction_jax.planning import costs
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import Run, SavedColumn, with_prerequisites
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store

_POLL_SECONDS = 0.5


def build(
    runs: list[Run], catalog: Catalog, store: Store, allowed: Resources, listener: Listener
) -> dict[str, str]:
    """Trains the runs that `store` lacks, and returns a line for each group that failed."""
    jobs = graph.jobs(with_prerequisites(runs), store.is_finished)
    if not jobs:
        return {}
    devices = _devices(allowed)
    jobs = [resources.fit(job, allowed, devices) for job in jobs]
    store.create()
    copy_inputs(jobs, catalog, store, listener)
    catalog.release()
    return _work(jobs, store, devices, allowed, to_all(listener, status.note_asked(store, jobs)))


def build_submitted(
    runs: list[Run], store: Store, allowed: Resources, listener: Listener
) -> list[str]:
    """As `build`, for a batch job: its inputs are in the store, and its bases are others' work."""
    jobs = graph.jobs(runs, store.is_finished)
    ledger, failures, ready = status.note_asked(store, jobs), [], []
    devices = functools.cache(lambda: _devices(allowed))
    for job in jobs:
        try:
            for base in job.first.prerequisites:
                if not _awaited(base, store):
                    raise UserError(f"It needs {base}, which was not trained.")
            ready.append(resources.fit(job, allowed, devices()))
        except UserError as error:
            ledger(Ended(job.id, str(error)))
            failures.append(f"{job.first}: {error}")
    if ready:
        failures += _work(ready, store, devices(), allowed, to_all(listener, ledger)).values()
    return failures


def copy_inputs(jobs: list[Job], catalog: Catalog, store: Store, listener: Listener) -> None:
    """Puts users' data and saved bases where workers find them."""
    runs = with_prerequisites(job.first for job in jobs)
    data = DataStore(store, listener)
    for task in {run.task for run in runs}:
        if isinstance(task, UserTask):
            for name in SPLITS:
                data.split(task, name, getattr(catalog.datasets[task.content], name))
    with store.locked():
        for base in {base for run in runs for base in run.bases if isinstance(base, SavedColumn)}:
            model_file.save(catalog.models[base.id], store.model_path(base))


def _awaited(base: Run, store: Store) -> bool:
    """Tells whether a base is finished, once nobody is training it."""
    if store.is_finished(base):
        return True
    with store.group_lock(base.group, wait=True):
        return store.is_finished(base)


def _devices(allowed: Resources) -> machine.Devices:
    devices = machine.devices() if allowed.workers == 0 else workers.probe_devices()
    if allowed.require_device not in (None, devices.platform):
        raise UserError(
            f"A {allowed.require_device} is required, but JAX would run on the {devices.platform}. "
            "Check the job's allocation, and that the cuda or tpu extra is installed."
        )
    return devices


def _work(
    jobs: list[Job], store: Store, devices: machine.Devices, allowed: Resources, listener: Listener
) -> dict[str, str]:
    def host_memory(job: Job) -> int:  # An accelerator keeps the activations itself.
        return costs.memory(job.first, len(job.runs), job.cache and devices.platform == "cpu")

    listener(_planned(jobs, store))
    shares = resources.share_out(allowed, devices, [host_memory(job) for job in jobs])
    schedule = Schedule(jobs, shares, host_memory, listener)
    if allowed.workers == 0:
        _work_here(schedule, store)
    else:
        _work_in_processes(schedule, store, devices, shares.workers)
    return schedule.failures


def _planned(jobs: list[Job], store: Store) -> Planned:
    missing = {job.id: sum(not store.is_finished(run) for run in job.runs) for job in jobs}
    return Planned(
        names={job.id: str(job.first) for job in jobs},
        epoch_work={job.id: costs.epoch_work(job.first) for job in jobs},
        epochs={job.id: missing[job.id] * costs.likely_epochs(job.first) for job in jobs},
    )


def _work_here(schedule: Schedule, store: Store) -> None:
    while schedule.left:
        if pack := schedule.next_pack(running=[]):
            workers.run_jobs(pack, store, schedule.hear)
            schedule.returned(pack)
        else:
            time.sleep(_POLL_SECONDS)


def _work_in_processes(
    schedule: Schedule, store: Store, devices: machine.Devices, count: int
) -> None:
    with contextlib.ExitStack() as stack:
        crew = []
        for slot in range(count):
            crew.append(workers.Worker(store, devices, slot))
            stack.callback(crew[-1].stop)
        while schedule.left:
            for worker in crew:
                running = [job for each in crew for job in each.jobs]
                if not worker.jobs and (pack := schedule.next_pack(running)):
                    worker.give(pack)
            busy = [worker for worker in crew if worker.jobs]
            multiprocessing.connection.wait([w.connection for w in busy], _POLL_SECONDS)
            for worker in busy:
                pack = worker.jobs
                for event in worker.events():
                    schedule.hear(event)
                if not worker.jobs:
                    schedule.returned(pack)
