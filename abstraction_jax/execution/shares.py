"""How a command's resources are shared between its workers and their jobs."""

from typing import NamedTuple

from abstraction_jax.execution import machine
from abstraction_jax.execution.devices import Devices
from abstraction_jax.execution.resources import PARENT_BYTES, PROCESS_BYTES, Resources
from abstraction_jax.planning.jobs import Job, within_memory

_GROUPS_ON_AN_ACCELERATOR = 32
_USABLE_SHARE_OF_AN_ACCELERATOR = 0.8


class Shares(NamedTuple):
    workers: int
    pack: int
    host_bytes: int  # For the jobs of all workers together.
    device_bytes: int  # For the jobs of one worker.


def _device_room(resources: Resources, devices: Devices) -> int:
    if devices.memory:
        return int(_USABLE_SHARE_OF_AN_ACCELERATOR * devices.memory)
    return resources.room_for_one_job


def within_budget(job: Job, resources: Resources, devices: Devices) -> Job:
    """Decides whether a job caches activations, and refuses one that cannot fit at all."""
    within_memory(job, resources.room_for_one_job, cache=False)  # The host holds the data.
    return within_memory(job, _device_room(resources, devices), resources.cache_activations)


def share_out(resources: Resources, devices: Devices, needs: list[int]) -> Shares:
    """Returns the shares for jobs that need `needs` bytes of the host's memory each."""
    on_cpu = devices.platform == "cpu"
    wanted = max(machine.cores(), devices.number) if on_cpu else devices.number
    if resources.workers is not None:
        # JAX takes most of a GPU's memory at once, so two workers cannot share one.
        wanted = resources.workers if on_cpu else min(resources.workers, devices.number)
    available = resources.budget - PARENT_BYTES
    # Idle workers keep their memory, and the largest job must still fit beside them.
    affordable = min(
        (available - max(needs)) // PROCESS_BYTES, available // (PROCESS_BYTES + min(needs))
    )
    workers = max(min(wanted, len(needs), affordable), 1)
    pack = resources.pack or (1 if on_cpu else _GROUPS_ON_AN_ACCELERATOR)
    host_bytes = available - workers * PROCESS_BYTES
    return Shares(workers, pack, host_bytes, _device_room(resources, devices))
