"""What is done, running, failed and waiting in a work directory."""

import collections
from collections.abc import Mapping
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


def note_asked(store: Store, jobs: list[Job]) -> Listener:
    """Leaves a note of each group for `entries`. Returns a listener that adds failures to them."""
    by_id = {job.id: job for job in jobs}

    def write(job: Job, failure: str) -> None:
        note = {"name": str(job.first), "runs": [run.id for run in job.runs], "failure": failure}
        with store.locked():
            files.write_json(store.asked / f"{job.id}.json", note)

    def note_failure(event: Event) -> None:
        if isinstance(event, Ended) and event.failure:
            write(by_id[event.group], event.failure)

    for job in jobs:
        write(job, failure="")
    return note_failure


def entries(store: Store, queued: Mapping[str, str]) -> list[Entry]:
    """Returns a line for each group. `queued` gives the Slurm job of each run that has one."""
    results, found = store.results(), []
    for path in sorted(store.asked.glob("*.json")):
        note = files.read_json(path)
        if not (missing := [run for run in note["runs"] if run not in results]):
            continue
        job = f"Slurm job {queued[missing[0]]}" if missing[0] in queued else ""
        if store.is_training(path.stem):
            state, detail = "running", job
        elif note["failure"] and not job:
            state, detail = "failed", note["failure"].strip().splitlines()[-1]
        else:
            resumable = store.checkpoint(path.stem).exists()
            state, detail = "waiting", job or ("has a checkpoint" if resumable else "")
        found.append(Entry(state, note["name"], len(missing), detail))

    done: collections.Counter[tuple[str, str]] = collections.Counter()
    for result in results.values():
        description, bases = result["description"], "+".join(result["bases"])
        task, control = description["task"]["name"], description.get("control", "")
        name = run_name(description["arch"], task, bases, control)
        done[name, result["condition"]] += 1
    found += [Entry("done", name, count) for (name, _), count in sorted(done.items())]
    return sorted(found, key=lambda entry: STATES.index(entry.state))
