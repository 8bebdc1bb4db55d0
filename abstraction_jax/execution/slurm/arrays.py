"""Lays jobs out as Slurm arrays, in dependency order."""

import collections
from collections.abc import Sequence
from typing import TypeVar

from abstraction_jax.planning.jobs import Job

Item = TypeVar("Item")

Array = list[list[Job]]  # For each task, its jobs.


def lay_out(jobs: list[Job], groups_per_task: int, max_array_size: int) -> list[Array]:
    """Returns arrays, each after those that hold its prerequisites."""
    level: dict[str, int] = {}
    for job in sorted(jobs, key=lambda job: job.first.level):
        below = (level[base.group] for base in job.first.prerequisites if base.group in level)
        level[job.id] = 1 + max(below, default=0)
    # Bases get arrays of their own, so that blocks do not wait for networks that they never read.
    needed = {base.group for job in jobs for base in job.first.prerequisites}
    waves = collections.defaultdict(list)
    # Jobs of one shape go into the same task, where they can share a compiled program.
    for job in sorted(jobs, key=lambda job: str(job.shape)):
        waves[level[job.id], job.id not in needed].append(job)
    return [
        array
        for wave in sorted(waves)
        for array in _batched(_batched(waves[wave], groups_per_task), max_array_size)
    ]


def _batched(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
