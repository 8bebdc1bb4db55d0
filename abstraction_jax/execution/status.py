"""What is done, running, failed and waiting in a work directory."""

import collections
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from abstraction_jax import files
from abstraction_jax.execution.events import Ended, Event, Listener
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.runs import run_name
from abstraction_jax.store.workdir import Store

STATES = ("running", "failed", "waiting", "done")


class Entry(NamedTuple):
    state: str
    name: str
    runs: int
    detail: str = ""


def note(store: Store, jobs: Iterable[Job], failure: str = "") -> None:
    """Records that jobs were asked for, or why they failed, so that `entries` can list them."""
    with store.locked():
        for job in jobs:
            content = {"name": str(job.first), "runs": [r.id for r in job.runs], "failure": failure}
            files.write_json(store.asked / f"{job.id}.json", content)


def failure_notes(store: Store, jobs: list[Job]) -> Listener:
    def listener(event: Event) -> None:
        if isinstance(event, Ended) and event.failure:
            note(store, (job for job in jobs if job.id == event.group), event.failure)

    return listener


def entries(store: Store, queued: Mapping[str, str]) -> list[Entry]:
    """Returns a line for each group. `queued` gives the Slurm job of each run that has one."""
    results, found = store.results(), []
    for group, asked in store.notes_of_groups().items():
        if not (missing := [run for run in asked["runs"] if run not in results]):
            continue
        job = f"Slurm job {queued[missing[0]]}" if missing[0] in queued else ""
        if store.is_training(group):
            state, detail = "running", job
        elif asked["failure"] and not job:
            state, detail = "failed", asked["failure"].strip().splitlines()[-1]
        else:
            resumable = store.checkpoint(group).exists()
            state, detail = "waiting", job or ("has a checkpoint" if resumable else "")
        found.append(Entry(state, asked["name"], len(missing), detail))

    ended: collections.Counter[tuple[str, str, str]] = collections.Counter()
    for run_id, result in results.items():
        run, bases = result.description, "+".join(result.bases)
        name = run_name(run.arch, run.task["name"], bases, run.control)
        fault = "diverged" if result.history.diverged and not run.is_trial else ""
        if not (store.folder(run_id) / "model.npz").exists():
            fault = f"{store.folder(run_id)} has lost its model.npz"
        ended[name, result.condition, fault] += 1
    for (name, _, fault), count in sorted(ended.items()):
        found.append(Entry("failed" if fault else "done", name, count, fault))
    return sorted(found, key=lambda entry: STATES.index(entry.state))
