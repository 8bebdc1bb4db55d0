"""How much of a machine a command may use."""

import dataclasses

from abstraction_jax.execution import machine
from abstraction_jax.settings import Settings, optional, setting

PROCESS_BYTES = 750_000_000  # Python, JAX and the compiler.
ACCELERATOR_PROCESS_BYTES = 2_500_000_000  # The same, with the driver and libraries of the device.
PARENT_BYTES = 400_000_000
_SMALLEST_DEFAULT_BYTES = 2_000_000_000


@dataclasses.dataclass(frozen=True)
class Resources(Settings):
    """The limits that the user sets. None of them changes which network a run describes."""

    workers: int | None = optional(
        int, "processes that train; 0 for this one [one a core, or up to three a GPU]", (0, 1024)
    )
    memory_gb: float | None = optional(
        float, "memory for the whole command [half of what it may use]", (0.01, 1e6)
    )
    cache_activations: bool = setting(True, "compute bases' activations once, if they fit")
    pack: int | None = optional(
        int, "most conditions that train in one program [1; on an accelerator 32]", (1, 1024)
    )
    require_device: str | None = optional(
        str, "fail at once unless JAX uses this device", choices=("cpu", "gpu", "tpu")
    )
    locks: bool = setting(True, "lock the work directory's files against other commands")
    activations_gb: float = setting(
        4.0, "disk for bases' activations, kept for later commands", (0, 1e6)
    )

    @property
    def budget(self) -> int:
        if self.memory_gb:
            return int(self.memory_gb * 1e9)
        # Half of a very small allocation would not even hold the processes.
        return max(machine.memory() // 2, min(int(0.9 * machine.memory()), _SMALLEST_DEFAULT_BYTES))

    @property
    def room_for_data(self) -> int:
        """The bytes for data while it is read or predicted on, when no worker is running."""
        return self.budget - PARENT_BYTES

    @property
    def room_for_one_job(self) -> int:
        return self.budget - PARENT_BYTES - PROCESS_BYTES
