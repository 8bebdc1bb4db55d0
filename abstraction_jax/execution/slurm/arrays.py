"""Lays jobs out as Slurm arrays, in dependency order."""

import collections
import dataclasses
import shlex
from collections.abc import Sequence
from typing import TypeVar

from abstraction_jax.errors import UserError, require_range
from abstraction_jax.planning.jobs import Job

Item = TypeVar("Item")

_OUR_OPTIONS = ("--array", "-a", "--dependency", "-d", "--job-name", "-J", "--wrap", "--test-only")


@dataclasses.dataclass(frozen=True)
class Slurm:
    """How to submit.

    Attributes:
        sbatch: options to pass through, such as "--partition=gpu --gres=gpu:1 --time=2:00:00".
        setup: shell code to run first in each job, such as "module load cuda".
        throttle: the most array tasks that run at once.
        groups_per_task: how many groups of repetitions share one task's cores or GPU.
    """

    sbatch: str = ""
    setup: str = ""
    throttle: int | None = None
    groups_per_task: int = 1

    def __post_init__(self) -> None:
        require_range("slurm_throttle", 1 if self.throttle is None else self.throttle, 1, 10**6)
        require_range("slurm_groups_per_task", self.groups_per_task, 1, 10**6)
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
    stages = collections.defaultdict(list)
    for job in sorted(jobs, key=lambda job: str(job.shape)):  # Alike, to share one program.
        stages[level[job.id], job.id not in needed].append(job)
    return [
        array
        for stage in sorted(stages)
        for array in _batched(_batched(stages[stage], groups_per_task), max_array_size)
    ]


def _batched(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
