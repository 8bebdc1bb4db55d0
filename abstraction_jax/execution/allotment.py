"""How a command's resources are allotted to its workers and their jobs."""

import collections
import dataclasses
import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from abstraction_jax.execution import machine
from abstraction_jax.execution.devices import Devices, can_be_shared
from abstraction_jax.execution.resources import (
    ACCELERATOR_PROCESS_BYTES,
    PARENT_BYTES,
    PROCESS_BYTES,
    Resources,
)
from abstraction_jax.planning.jobs import Job, total_bytes, within_memory

_GROUPS_ON_AN_ACCELERATOR = 32
_USABLE_FRACTION_OF_A_DEVICE = 0.85  # The rest is for what compiled programs need as they run.
_MOST_WORKERS_ON_A_GPU = 3


class Allotment(NamedTuple):
    workers: int
    pack: int
    host_bytes: int  # For the jobs of all workers together.
    device_bytes: int  # For the jobs of one worker.
    on_each_gpu: int = 1  # How many workers share a GPU.


def _device_room(resources: Resources, devices: Devices) -> int:
    if devices.memory:
        return int(_USABLE_FRACTION_OF_A_DEVICE * devices.memory)
    return resources.room_for_one_job


def within_budget(job: Job, resources: Resources, devices: Devices) -> Job:
    """Decides whether a job caches activations, and refuses one that cannot fit at all."""
    within_memory(job, resources.room_for_one_job, cache=False)  # The host holds the data.
    job = dataclasses.replace(job, on_accelerator=devices.platform != "cpu")
    return within_memory(job, _device_room(resources, devices), resources.cache_activations)


def allot(resources: Resources, devices: Devices, jobs: Sequence[Job]) -> Allotment:
    on_cpu, room = devices.platform == "cpu", _device_room(resources, devices)
    pack = resources.pack or (1 if on_cpu else _GROUPS_ON_AN_ACCELERATOR)
    wanted = max(machine.cores(), devices.number) if on_cpu else devices.number
    if can_be_shared(devices):
        wanted = max(min(wanted * _workers_on_a_gpu(jobs, pack, room), machine.cores()), wanted)
    if resources.workers is not None:
        wanted = resources.workers if on_cpu else min(resources.workers, wanted)
    needs = [sum(job.host_holdings.values()) for job in jobs]
    process = PROCESS_BYTES if on_cpu else ACCELERATOR_PROCESS_BYTES
    available = resources.budget - PARENT_BYTES
    # Idle workers keep their memory, so the largest job must fit beside all of them.
    affordable = min((available - max(needs)) // process, available // (process + min(needs)))
    workers = max(min(wanted, len(needs), affordable), 1)
    on_each_gpu = 1 if on_cpu else math.ceil(workers / devices.number)
    host_bytes = available - workers * process
    return Allotment(workers, pack, host_bytes, room // on_each_gpu, on_each_gpu)


def _workers_on_a_gpu(jobs: Sequence[Job], pack: int, room: int) -> int:
    """Workers share a GPU, so that one can train while another compiles or saves results.

    Each worker must still have room for the largest pack, which is jobs that train together.
    """
    by_shape = collections.defaultdict(list)
    for job in jobs:
        by_shape[job.shape].append(job)
    packs = (heapq.nlargest(pack, each, key=lambda job: job.memory) for each in by_shape.values())
    largest = max(total_bytes(job.device_holdings for job in each) for each in packs)
    return max(min(room // largest, len(by_shape), _MOST_WORKERS_ON_A_GPU), 1)
