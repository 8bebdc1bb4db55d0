"""How a user wants jobs submitted."""

import argparse
import dataclasses
import shlex

from abstraction_jax.errors import UserError
from abstraction_jax.settings import Settings, optional, setting

_OUR_OPTIONS = ("--array", "-a", "--dependency", "-d", "--job-name", "-J", "--wrap", "--test-only")


@dataclasses.dataclass(frozen=True)
class Slurm(Settings):
    """The options of a submission to Slurm."""

    sbatch: str = setting("", "options for sbatch, such as '--gres=gpu:1 --time=2:00:00'")
    setup: str = setting("", "shell code to run first in each job")
    throttle: int | None = optional(int, "most array tasks that run at once", (1, 10**6))
    groups_per_task: int = setting(1, "conditions in each array task", (1, 10**6))

    def __post_init__(self) -> None:
        super().__post_init__()
        if "," in self.cluster or self.cluster == "all":
            raise UserError("Name one cluster: a job cannot wait for its bases on another.")
        for option in self.options:
            if option.partition("=")[0] in _OUR_OPTIONS or option[:2] in _OUR_OPTIONS:
                raise UserError(f"{option} cannot be passed to sbatch: the submission sets it.")

    @property
    def options(self) -> list[str]:
        try:
            # With --quiet, sbatch would not print the job's id, which we need.
            return [each for each in shlex.split(self.sbatch) if each not in ("--quiet", "-Q")]
        except ValueError as error:
            raise UserError(f"Cannot read the sbatch options {self.sbatch!r}: {error}.") from error

    @property
    def cluster(self) -> str:
        """The cluster that the options name, if they name one."""
        parser = argparse.ArgumentParser(add_help=False)
        parser.add_argument("-M", "--clusters", nargs="?", const="", default="")
        return parser.parse_known_args(self.options)[0].clusters
