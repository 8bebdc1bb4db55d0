"""How much of a machine a command may use, and how that is shared between its workers."""

import dataclasses
from typing import NamedTuple

from abstraction_jax.errors import UserError, require_range
from abstraction_jax.execution import machine
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.costs import PROCESS_BYTES
from abstraction_jax.planning.jobs import Job

_PARENT_BYTES = 400_000_000
_SMALLEST_DEFAULT_BYTES = 2_000_000_000
_GROUPS_ON_AN_ACCELERATOR = 32
_USABLE_SHARE_OF_AN_ACCELERATOR = 0.8


@dataclasses.dataclass(frozen=True)
class Resources:
    """What the user allows. None of it changes which network a run describes.

    Attributes:
        workers: processes that train. None: one for each core or accelerator. 0: this process.
        memory_gb: for the whole command. None: half of what the machine or job may use.
        cache_activations: compute the bases' activations once, where they fit.
        pack: the most groups that advance in one program. None: 1 on a CPU, many elsewhere.
        require_device: "cpu", "gpu" or "tpu": fail if JAX would use another.
        locks: guard the work directory against other commands with file locks.
    """

    workers: int | None = None
    memory_gb: float | None = None
    cache_activations: bool = True
    pack: int | None = None
    require_device: str | None = None
    locks: bool = True

    def __post_init__(self) -> None:
        for name, low, high in (("workers", 0, 1024), ("memory_gb", 0.01, 1e6), ("pack", 1, 1024)):
            if (value := getattr(self, name)) is not None:
                require_range(name, value, low, high)
        if self.require_device not in (None, "cpu", "gpu", "tpu"):
            raise UserError(f"require_device must be cpu, gpu or tpu, not {self.require_device!r}.")

    @property
    def budget(self) -> int:
        if self.memory_gb:
            return int(self.memory_gb * 1e9)
        # Half of a very small allocation would not even hold the processes.
        return max(machine.memory() // 2, min(int(0.9 * machine.memory()), _SMALLEST_DEFAULT_BYTES))

    @property
    def room_for_one_job(self) -> int:
        return self.budget - _PARENT_BYTES - PROCESS_BYTES


class Shares(NamedTuple):
    workers: int
    pack: int
    host_bytes: int  # For the jobs of all workers together.
    device_bytes: int  # For the jobs of one worker.


def _device_room(resources: Resources, devices: machine.Devices) -> int:
    if devices.memory:
        return int(_USABLE_SHARE_OF_AN_ACCELERATOR * devices.memory)
    return resources.room_for_one_job


def fit(job: Job, resources: Resources, devices: machine.Devices) -> Job:
    """Decides whether a job caches activations, and refuses one that cannot fit at all."""
    graph.within_memory(job, resources.room_for_one_job, cache=False)  # The host holds the data.
    return graph.within_memory(job, _device_room(resources, devices), resources.cache_activations)


def share_out(resources: Resources, devices: machine.Devices, needs: list[int]) -> Shares:
    """Returns the shares for jobs that need `needs` bytes of the host's memory each."""
    on_cpu = devices.platform == "cpu"
    wanted = max(machine.cores(), devices.number) if on_cpu else devices.number
    if resources.workers is not None:
        # JAX takes most of a GPU's memory at once, so two workers cannot share one.
        wanted = resources.workers if on_cpu else min(resources.workers, devices.number)
    available = resources.budget - _PARENT_BYTES
    # Idle workers keep their memory, and the largest job must still fit beside them.
    affordable = min(
        (available - max(needs)) // PROCESS_BYTES, available // (PROCESS_BYTES + min(needs))
    )
    workers = max(min(wanted, len(needs), affordable), 1)
    pack = resources.pack or (1 if on_cpu else _GROUPS_ON_AN_ACCELERATOR)
    host_bytes = available - workers * PROCESS_BYTES
    return Shares(workers, pack, host_bytes, _device_room(resources, devices))
