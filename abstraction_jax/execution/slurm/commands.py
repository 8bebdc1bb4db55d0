"""The few Slurm programs that are called. None of them needs accounting storage."""

import os
import re
import shutil
import subprocess

from abstraction_jax.errors import UserError

DEFAULT_MAX_ARRAY_SIZE = 1001
# These variables are hidden from Slurm's programs. The first would filter our query of the queue,
# and the others would pass the limits of our own allocation on to the new job.
_HIDDEN = ("SQUEUE_", "SLURM_MEM_PER_", "SLURM_CPUS_")


def available() -> bool:
    return shutil.which("sbatch") is not None


def sbatch(arguments: list[str]) -> tuple[str, str]:
    """Returns the new job's id, and its cluster if that is not the default one."""
    job, _, cluster = (
        _call("sbatch", "--parsable", *arguments).strip().split("\n")[-1].partition(";")
    )
    return job, cluster


def queue(job_name: str, cluster: str) -> set[str]:
    """Returns the array elements of this name that are pending or running, as `12_0`."""
    query = ("-h", "--all", "--array", f"--name={job_name}", "-o%i")
    return set(_call("squeue", *_on(cluster), *query).split())


def max_array_size(cluster: str, dry_run: bool) -> int:
    try:
        config = _call("scontrol", *_on(cluster), "show", "config")
    except (UserError, FileNotFoundError):
        if not dry_run:
            raise
        config = ""  # A dry run also works away from the cluster.
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
    if not (size := min(map(int, limits), default=DEFAULT_MAX_ARRAY_SIZE)):
        raise UserError("This cluster has job arrays turned off. Use --shard in jobs of your own.")
    return size


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _call(*command: str) -> str:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN)}
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=variables
    )
    if done.returncode:
        cause = " ".join(done.stderr.split())
        raise UserError(f"{command[0]} failed: {cause}")
    return done.stdout
