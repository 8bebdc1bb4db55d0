"""The few Slurm programs that are called. None of them needs accounting storage."""

import re
import shutil
import subprocess

from abstraction_jax.errors import UserError

DEFAULT_MAX_ARRAY_SIZE = 1001


def available() -> bool:
    return shutil.which("sbatch") is not None


def sbatch(arguments: list[str]) -> str:
    """Returns the new job's id."""
    return _call("sbatch", "--parsable", *arguments).strip().splitlines()[-1].partition(";")[0]


def queue(job_name: str) -> set[str]:
    """Returns the array elements of this name that are pending or running, as `12_0`."""
    return set(_call("squeue", "-h", "--all", "--array", f"--name={job_name}", "-o%i").split())


def max_array_size(dry_run: bool) -> int:
    try:
        config = _call("scontrol", "show", "config")
    except (UserError, FileNotFoundError):
        if not dry_run:
            raise
        config = ""  # A dry run also works away from the cluster.
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
    if not (size := min(map(int, limits), default=DEFAULT_MAX_ARRAY_SIZE)):
        raise UserError("This cluster has job arrays turned off. Use --shard in jobs of your own.")
    return size


def _call(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        cause = " ".join(done.stderr.split())
        raise UserError(f"{command[0]} failed: {cause}")
    return done.stdout
