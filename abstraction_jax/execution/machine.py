"""What this machine, or this job's share of it, offers."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import jax
import psutil

from abstraction_jax.models.layers import PRECISION

_SLURM_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
_CGROUPS = Path("/sys/fs/cgroup")


class Devices(NamedTuple):
    platform: str
    number: int
    memory: int | None  # Of each accelerator.


def cores() -> int:
    """Returns the cores that this process may use, within any container's or Slurm job's share."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for quota, period in map(str.split, _cgroup_values("cpu.max")):
        counts += [] if quota == "max" else [max(int(quota) // int(period), 1)]
    counts += [int(os.environ[name]) for name in _SLURM_CORES if name in os.environ]
    return min(count or 1 for count in counts)


def memory() -> int:
    """Returns the bytes that this process may use, within any container's or Slurm job's limit."""
    limits = _cgroup_values("memory.max") + _cgroup_values("memory.limit_in_bytes")
    found = [int(limit) for limit in limits if limit.isdigit()]
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        found.append(megabytes * 2**20)
    if megabytes := int(os.environ.get("SLURM_MEM_PER_CPU", 0)):
        found.append(megabytes * 2**20 * int(os.environ.get("SLURM_CPUS_ON_NODE", 1)))
    return min([psutil.virtual_memory().total, *found])


def _cgroup_values(name: str) -> list[str]:
    """Returns a control file's content in this process's cgroup and in all above it."""
    membership, values = Path("/proc/self/cgroup"), []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, group = line.split(":", 2)
        for level in (Path(group), *Path(group).parents):
            if (path := _CGROUPS / controller / level.relative_to("/") / name).exists():
                values.append(path.read_text().strip())
    return values


def devices() -> Devices:
    """Opens JAX's backend, so the parent of workers must call this in another process."""
    found = jax.local_devices()
    statistics = found[0].memory_stats() or {}
    return Devices(found[0].platform, len(found), statistics.get("bytes_limit"))


def environment() -> dict[str, str]:
    """Returns the device, precision and versions that results are recorded with."""
    (device,) = jax.numpy.zeros(()).devices()
    hardware = _processor() if device.platform == "cpu" else device.device_kind
    packages = ("abstraction_jax", "jax", "flax", "optax", "numpy")
    versions = [f"python {platform.python_version()}"]
    for name in packages:
        versions += [f"{name} {found.version}" for found in metadata.distributions(name=name)][:1]
    return {
        "device": f"{device.platform}:{device.id}",
        "hardware": hardware,
        "precision": PRECISION,
        "versions": ", ".join(versions),
    }


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()
