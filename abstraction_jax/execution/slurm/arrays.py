"""Lays jobs out as Slurm arrays, in dependency order."""

import collections
import dataclasses
import shlex
from collections.abc import Sequence
from typing import TypeVar

from abstraction_jax.errors import UserError
from abstraction_jax.planning.jobs import Job
from abstraction_jax.settings import Settings, optional, setting

Item = TypeVar("Item")

_OUR_OPTIONS = ("--array", "-a", "--dependency", "-d", "--job-name", "-J", "--wrap", "--test-only")


@dataclasses.dataclass(frozen=True)
class Slurm(Settings):
    """How to submit."""

    sbatch: str = setting("", "options for sbatch, such as '--gres=gpu:1 --time=2:00:00'")
    setup: str = setting("", "shell code to run first in each job")
    throttle: int | None = optional(int, "most tasks that run at once", (1, 10**6))
    groups_per_task: int = setting(1, "groups of repetitions in each task", (1, 10**6))

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in self.options:
            if option.partition("=")[0] in _OUR_OPTIONS or option[:2] in _OUR_OPTIONS:
                raise UserError(f"{option} cannot be passed to sbatch: the submission sets it.")

    @property
    def options(self) -> list[str]:
        try:
            return shlex.split(self.sbatch)
        except ValueError as error:
            raise UserError(f"Cannot read the sbatch options {self.sbatch!r}: {error}.") from error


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
    for job in sorted(jobs, key=lambda job: str(job.shape)):  # Alike, to share one program.
        waves[level[job.id], job.id not in needed].append(job)
    return [
        array
        for wave in sorted(waves)
        for array in _batched(_batched(waves[wave], groups_per_task), max_array_size)
    ]


def _batched(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
