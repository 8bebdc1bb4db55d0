"""Asking for runs builds what is missing and reuses the rest, as `make` does."""

import collections
import contextlib
import dataclasses
import functools
import math
import multiprocessing.connection
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from abstraction_jax import jax_state
from abstraction_jax.errors import UserError
from abstraction_jax.execution import forecast, status, workers
from abstraction_jax.execution.allotment import Allotment, allot, within_budget
from abstraction_jax.execution.devices import Devices, opened, without_plugins
from abstraction_jax.execution.events import Ended, Event, Listener, Note, Planned, to_all
from abstraction_jax.execution.resources import Resources
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.jobs import Job, total_bytes
from abstraction_jax.planning.runs import Run, SavedBase, with_prerequisites
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.store import code
from abstraction_jax.store.datasets import DataStore
from abstraction_jax.store.workdir import Store

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 1.0
# A closed form uses all cores, and this many are solved in less time than workers take to start.
_MOST_CLOSED_FORMS_HERE = 8


class Work(NamedTuple):
    jobs: list[Job]
    devices: Devices


def missing_work(runs: list[Run], store: Store, allowed: Resources) -> Work | None:
    """Returns the jobs that `store` lacks, and refuses any that cannot run on this machine."""
    store.require_models(with_prerequisites(runs))
    if not (jobs := graph.missing(with_prerequisites(runs), store.is_finished)):
        return None
    devices = _devices(allowed, jobs)
    return Work([within_budget(job, allowed, devices) for job in jobs], devices)


def build(work: Work, store: Store, allowed: Resources, listener: Listener) -> dict[str, str]:
    """Trains jobs whose inputs are in the store. Returns a line for each group that failed."""
    jobs, devices = work
    status.note(store, jobs)
    listener = to_all(listener, status.failure_notes(store, jobs))
    stays_here = _stays_here(allowed, jobs)
    if stays_here:
        allowed = dataclasses.replace(allowed, workers=0)
    allotment = allot(allowed, devices, jobs)
    names = {job.id: str(job.first) for job in jobs}
    listener(Planned(names, forecast.workloads(jobs, store), allotment.workers))
    schedule = Schedule(jobs, allotment, listener)
    if stays_here:
        _work_here(schedule, store)
    else:
        _work_in_processes(schedule, store, devices, allotment)
    return schedule.failures


def build_submitted(
    runs: list[Run], store: Store, allowed: Resources, listener: Listener
) -> list[str]:
    """As `build`, for a Slurm job, which waits for its bases and does not train them."""
    jobs = graph.missing(runs, store.is_finished)
    failures, ready = [], []
    devices = functools.cache(lambda: _devices(allowed, jobs))
    for job in jobs:
        try:
            for base in job.first.prerequisites:
                if not _awaited(base, store):
                    raise UserError(f"It needs {base}, which was not trained.")
            ready.append(within_budget(job, allowed, devices()))
        except UserError as error:
            status.note(store, [job], str(error))
            failures.append(f"{job.first}: {error}")
    if ready:
        failures += build(Work(ready, devices()), store, allowed, listener).values()
    return failures


def copy_inputs(
    jobs: list[Job], catalog: Catalog, store: Store, say: Callable[[str], None]
) -> None:
    """Puts users' data, code and saved bases where workers find them, and runs pretrained bases.

    Pretrained bases need the original examples, which only this process has.
    """
    runs = with_prerequisites(job.first for job in jobs)
    code.keep(runs, store)
    data, activations = DataStore(store, say), store.pretrained()
    with store.locked():
        for name in {base.id for run in runs for base in run.bases if isinstance(base, SavedBase)}:
            store.keep(name, catalog.bases[name])
    for task in dict.fromkeys(run.task for run in runs if isinstance(run.task, UserTask)):
        assert isinstance(task, UserTask)
        given = catalog.datasets[task]
        data.keep(task, given)
        if read := {base.id for run in runs if run.task == task for base in run.pretrained}:
            activations.fill([catalog.bases[name] for name in sorted(read)], given.whole)
    activations.trim(spare_used=True)


def _awaited(base: Run, store: Store) -> bool:
    """Waits until no process is training a base, and tells whether it is finished."""
    if store.is_finished(base):
        return True
    with store.group_lock(base.group, wait=True):
        return store.is_finished(base)


def _stays_here(allowed: Resources, jobs: Sequence[Job]) -> bool:
    """Tells whether to train in this process, as it must if it already holds an accelerator."""
    is_solved = not any(job.first.head.takes_epochs for job in jobs)
    if allowed.workers is None and is_solved and len(jobs) <= _MOST_CLOSED_FORMS_HERE:
        return True
    return allowed.workers == 0 or (jax_state.has_opened_devices() and opened().platform != "cpu")


def _devices(allowed: Resources, jobs: Sequence[Job]) -> Devices:
    devices = (
        opened() if _stays_here(allowed, jobs) else without_plugins() or workers.probe_devices()
    )
    if allowed.require_device not in (None, devices.platform):
        raise UserError(
            f"A {allowed.require_device} is required, but JAX would run on the {devices.platform}. "
            "Check the job's allocation, and that the cuda or tpu extra is installed."
        )
    return devices


class Schedule:
    """The jobs that have not ended yet, in order of priority."""

    def __init__(self, jobs: list[Job], allotment: Allotment, listener: Listener) -> None:
        self.left = {job.id: job for job in jobs}
        self.failures: dict[str, str] = {}  # By job: its name, and the cause.
        self._allotment, self._listener = allotment, listener
        self._not_before: dict[str, float] = {}

    def next_pack(self, running: Sequence[Job], idle: int = 1) -> list[Job]:
        """Returns ready jobs of one shape that fit, and leaves some for the other idle devices."""
        ready = self._ready(running)
        pack: list[Job] = []
        for job in ready:
            if len(pack) == min(self._allotment.pack, math.ceil(len(ready) / idle)):
                break
            if pack and job.shape != pack[0].shape:
                continue
            if not (running or pack) or self._fits([*pack, job], running):
                pack.append(job)
        return pack

    def hear(self, event: Event) -> None:
        if isinstance(event, Ended) and event.group not in self.left:
            return
        self._listener(event)
        if isinstance(event, Ended):
            ended = self.left.pop(event.group)
            if event.failure:
                self.failures[ended.id] = f"{ended.first}: {event.failure}"
                for job in list(self.left.values()):
                    if any(base.group == ended.id for base in job.first.prerequisites):
                        self.hear(Ended(job.id, f"It needs {ended.first}, which failed."))

    def returned(self, jobs: Sequence[Job]) -> None:
        """Takes jobs back from a worker. Any that has not ended is locked by another command."""
        for job in jobs:
            if job.id in self.left:
                if job.id not in self._not_before:
                    self._listener(Note(f"{job.first}: another command is training it. Waiting."))
                self._not_before[job.id] = time.monotonic() + _RETRY_SECONDS

    def _fits(self, pack: Sequence[Job], running: Sequence[Job]) -> bool:
        host = total_bytes(job.host_holdings for job in (*running, *pack))
        device = total_bytes(job.device_holdings for job in pack)
        return host <= self._allotment.host_bytes and device <= self._allotment.device_bytes

    def _ready(self, running: Sequence[Job]) -> list[Job]:
        taken, now = {job.id: job.shape for job in running}, time.monotonic()
        ready, soon = [], set()
        for job in (job for job in self.left.values() if job.id not in taken):
            awaited = self.left.keys() & {base.group for base in job.first.prerequisites}
            if not awaited and now >= self._not_before.get(job.id, 0):
                ready.append(job)
            # A job is ready soon if all that it waits for is running. A job that waits for jobs of
            # its own shape, such as a search for its trials, can never be in a pack with them.
            elif awaited and all(taken.get(each) not in (None, job.shape) for each in awaited):
                soon.add(job.shape)
        # A small pack takes almost as long as a full one, so it waits for jobs that are ready soon.
        sizes = collections.Counter(job.shape for job in ready)
        return [j for j in ready if j.shape not in soon or sizes[j.shape] >= self._allotment.pack]


def _work_here(schedule: Schedule, store: Store) -> None:
    while schedule.left:
        if pack := schedule.next_pack(running=[]):
            workers.run_jobs(pack, store, schedule.hear)
            schedule.returned(pack)
        else:
            time.sleep(_POLL_SECONDS)


def hand_out(schedule: Schedule, crew: Sequence[workers.Worker]) -> None:
    """Gives ready jobs to idle workers, first to those whose device is least busy."""
    while idle := [worker for worker in crew if worker.is_idle]:
        running = [job for worker in crew for job in worker.jobs]
        busy = collections.Counter(worker.device for worker in crew if worker.jobs)
        first = min(idle, key=lambda worker: busy[worker.device])
        as_free = {worker.device for worker in idle if busy[worker.device] == busy[first.device]}
        if not (pack := schedule.next_pack(running, len(as_free))):
            return
        first.give(pack)


def _work_in_processes(
    schedule: Schedule, store: Store, devices: Devices, allotment: Allotment
) -> None:
    with contextlib.ExitStack() as stack:
        crew = []
        for slot in range(allotment.workers):
            crew.append(workers.Worker(store, devices, slot, allotment.on_each_gpu))
            stack.callback(crew[-1].stop)
        while schedule.left:
            hand_out(schedule, crew)
            busy = [worker for worker in crew if worker.jobs]
            multiprocessing.connection.wait([w.connection for w in busy], _POLL_SECONDS)
            for worker in busy:
                pack = worker.jobs
                for event in worker.events():
                    schedule.hear(event)
                if all(each.fault for each in crew):
                    raise UserError(worker.fault)
                if worker.fault:
                    schedule.hear(Note(f"{worker.fault} The other workers go on without it."))
                elif not worker.jobs:
                    schedule.returned(pack)
