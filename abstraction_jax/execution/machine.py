"""The cores and memory that this process may use."""

import os
from pathlib import Path

import psutil

_SLURM_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def cores() -> int:
    """Returns the cores that this process may use, within any container's or Slurm job's share."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for quota, period in map(str.split, _cgroup_values("cpu.max")):
        counts += [] if quota == "max" else [max(int(quota) // int(period), 1)]
    older = zip(*map(_cgroup_values, ("cpu.cfs_quota_us", "cpu.cfs_period_us")), strict=True)
    counts += [max(int(quota) // int(period), 1) for quota, period in older if int(quota) > 0]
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
    if not _MEMBERSHIP.exists():
        return []
    values = []
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        for level in (Path(group), *Path(group).parents):
            if (path := _CGROUPS / controller / level.relative_to("/") / name).exists():
                values.append(path.read_text().strip())
    return values
