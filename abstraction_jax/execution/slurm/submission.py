"""Submits what is neither finished, queued nor running, and a last job for the report.

Arrays wait for each other with `afterany`. `afterok` would hold back a whole array for one failed
element. Instead, each task checks its own bases when it starts.
"""

import functools
import shlex
import uuid
from collections.abc import Sequence
from pathlib import Path

from abstraction_jax import files
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.execution.slurm import arrays, commands, requests, scripts
from abstraction_jax.execution.slurm.options import Slurm
from abstraction_jax.planning.jobs import Job
from abstraction_jax.store import code
from abstraction_jax.store.workdir import Store


def queued_runs(store: Store) -> dict[str, str]:
    """Returns the array element, such as `12_0`, of each run that is in Slurm's queue."""
    records = [files.read_json(path) for path in store.slurm.glob("*/submitted.json")]
    queue = functools.cache(lambda cluster: commands.queue(_job_name(store), cluster))
    return {
        run: element
        for record in (records if commands.available() else ())
        for element, runs in record["tasks"].items()
        if element in queue(record.get("cluster", ""))
        for run in runs
    }


def not_under_way(jobs: list[Job], store: Store) -> list[Job]:
    queued, left = queued_runs(store), []
    for job in jobs:
        runs = tuple(run for run in job.runs if run.id not in queued)
        if not all(map(store.is_finished, runs)) and not store.is_training(job.id):
            left.append(Job(runs))
    return left


def submit(
    jobs: list[Job], store: Store, slurm: Slurm, flags: Sequence[str], dry_run: bool
) -> list[str]:
    """Returns a line for each submitted job, or in a dry run each command with its script.

    Args:
        flags: for the command in each training task, besides the work directory.
    """
    submitter = _Submitter(store, slurm, dry_run)
    workdir = f"--workdir={store.root.absolute()}"
    job_of_run = {run: element.partition("_")[0] for run, element in queued_runs(store).items()}
    previous = None
    size = commands.max_array_size(slurm.cluster, dry_run)
    for array in arrays.lay_out(jobs, slurm.groups_per_task, size):
        tasks = [[run for job in task for run in job.runs] for task in array]
        runs = [run for task in tasks for run in task]
        after = {job_of_run[b.id] for run in runs for b in run.prerequisites if b.id in job_of_run}
        if slurm.throttle and previous:  # Slurm throttles each array by itself.
            after.add(previous)
        folder = submitter.new_folder()
        for index, task in enumerate(() if dry_run else tasks):
            requests.write(folder / f"{index}.json", task)
        indices = f"--array=0-{len(tasks) - 1}" + (f"%{slurm.throttle}" if slurm.throttle else "")
        # Jobs load copies of the user's code, so that a later edit does not change a queued job.
        needed = [f"--code={','.join(copies)}"] if (copies := code.copies(runs)) else []
        script = scripts.training(folder, [workdir, *flags, *needed], slurm.setup)
        what = f"{len(runs)} networks in {len(tasks)} tasks"
        previous = submitter.send(folder, script, after, what, indices, scripts.SIGNAL_OPTION)
        job_of_run |= {run.id: previous for run in runs}
        if not dry_run:
            elements = {f"{previous}_{i}": [r.id for r in task] for i, task in enumerate(tasks)}
            record = {"tasks": elements, "cluster": submitter.cluster}
            files.write_json(folder / "submitted.json", record)
    script = scripts.report([workdir, f"--locks={store.locks}"], slurm.setup)
    submitter.send(submitter.new_folder(), script, set(job_of_run.values()), "the report")
    return submitter.lines


class _Submitter:
    def __init__(self, store: Store, slurm: Slurm, dry_run: bool) -> None:
        self.lines: list[str] = []
        self.cluster = ""
        self._store, self._slurm, self._dry_run = store, slurm, dry_run

    def new_folder(self) -> Path:
        return self._store.slurm.absolute() / uuid.uuid4().hex[:12]

    def send(self, folder: Path, script: str, after: set[str], what: str, *options: str) -> str:
        log = str(self._store.slurm.absolute()).replace("%", "%%")
        arguments = [
            f"--job-name={_job_name(self._store)}",
            f"--output={log}/{'%A_%a' if options else '%j'}.log",
            "--open-mode=append",
            "--requeue",
            "--kill-on-invalid-dep=yes",
            *([f"--dependency=afterany:{':'.join(sorted(after))}"] if after else []),
            *options,
            *self._slurm.options,
            str(folder / "job.sh"),
        ]
        if self._dry_run:
            name = f"JOB{len(self.lines) + 1}"
            self.lines.append(f"# {name}: {what}\n{shlex.join(['sbatch', *arguments])}\n{script}")
            return name
        files.write_text(folder / "job.sh", script)
        try:
            job, self.cluster = commands.sbatch(arguments)
        except UserError as error:
            again = ["Submit again for the rest."] if self.lines else []
            raise UserError(" ".join([str(error), *self.lines, *again])) from error
        self.lines.append(f"Submitted job {job}: {what}.")
        return job


def _job_name(store: Store) -> str:
    return f"abstraction-{digest(str(store.root.resolve()))[:8]}"
