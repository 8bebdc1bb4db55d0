"""How much of a machine a command may use, and how that is shared between its workers."""

import dataclasses
from typing import NamedTuple

from abstraction_jax.execution import machine
from abstraction_jax.files import Location
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.costs import PROCESS_BYTES
from abstraction_jax.planning.jobs import Job
from abstraction_jax.settings import Settings, optional, setting
from abstraction_jax.store.workdir import ACTIVATIONS_GB, Store

_PARENT_BYTES = 400_000_000
_SMALLEST_DEFAULT_BYTES = 2_000_000_000
_GROUPS_ON_AN_ACCELERATOR = 32
_USABLE_SHARE_OF_AN_ACCELERATOR = 0.8


@dataclasses.dataclass(frozen=True)
class Resources(Settings):
    """What the user allows. None of it changes which network a run describes."""

    workers: int | None = optional(
        int, "processes that train; 0 for this one [one for each core or accelerator]", (0, 1024)
    )
    memory_gb: float | None = optional(
        float, "budget for the whole command [half of what it may use]", (0.01, 1e6)
    )
    cache_activations: bool = setting(True, "compute bases' activations once, if they fit")
    pack: int | None = optional(
        int, "most groups that advance in one program [1; on an accelerator 32]", (1, 1024)
    )
    require_device: str | None = optional(
        str, "fail at once if JAX would use another", choices=("cpu", "gpu", "tpu")
    )
    locks: bool = setting(True, "lock the work directory's files against other commands")
    activations_gb: float = setting(
        ACTIVATIONS_GB, "disk for bases' activations, kept for later commands", (0, 1e6)
    )

    def store(self, workdir: Location) -> Store:
        return Store(workdir, self.locks, self.activations_gb)

    @property
    def budget(self) -> int:
        if self.memory_gb:
            return int(self.memory_gb * 1e9)
        # Half of a very small allocation would not even hold the processes.
        return max(machine.memory() // 2, min(int(0.9 * machine.memory()), _SMALLEST_DEFAULT_BYTES))

    @property
    def room_for_data(self) -> int:
        """While it is read or predicted on, which is before any worker starts."""
        return self.budget - _PARENT_BYTES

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
