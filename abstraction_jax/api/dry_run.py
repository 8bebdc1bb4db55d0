"""What a command would train and reuse, and what that would take on this machine."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from abstraction_jax import wording
from abstraction_jax.data.dataset import Split
from abstraction_jax.errors import UserError
from abstraction_jax.execution import forecast, speed
from abstraction_jax.execution.allotment import allot, within_budget
from abstraction_jax.execution.devices import Devices, without_plugins
from abstraction_jax.execution.resources import Resources
from abstraction_jax.models.pretrained.network import BATCH_SIZE, among
from abstraction_jax.planning import durations
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.selection import Selection
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.report.table import Table
from abstraction_jax.store.workdir import Store

_BUSY_BELOW = 0.75  # Of a core for each worker.


class Estimate(NamedTuple):
    seconds: float  # With the cores to itself.
    share: float  # Of those cores, that is free now.
    workers: int
    memory: int
    disk: int
    by_group: dict[str, float]  # The seconds that each takes one worker.


def estimate(selection: Selection, store: Store, allowed: Resources) -> Estimate | None:
    """Returns None if nothing is left to train. It is for the processor, and opens no device."""
    if not (jobs := graph.missing(selection.runs, store.is_finished)):
        return None
    processor = without_plugins() or Devices("cpu", 1, None)
    jobs = [within_budget(job, allowed, processor) for job in jobs]
    allotment = allot(allowed, processor, jobs)
    expected, here = (
        forecast.expected(jobs, store, allotment.workers),
        speed.measure(allotment.workers),
    )
    starts = 1 if allowed.workers == 0 else 2
    around = starts * durations.STARTING + durations.reporting(len(jobs))
    training = here.slowness * (forecast.wall_seconds(expected, allotment.workers) + around)
    pretrained_seconds, pretrained_bytes = _pretrained_passes(jobs, selection, store)
    return Estimate(
        here.share * selection.seconds + pretrained_seconds + training,
        here.share,
        allotment.workers,
        # By now this process holds what the command's would: the data and any pretrained base.
        psutil.Process().memory_info().rss + forecast.memory(jobs, allotment),
        forecast.disk(jobs, store) + pretrained_bytes,
        {group: here.slowness * each.seconds for group, each in expected.items()},
    )


def _pretrained_passes(
    jobs: list[graph.Job], selection: Selection, store: Store
) -> tuple[float, int]:
    """Returns the seconds and the bytes for running pretrained bases on examples new to them."""
    seconds, added = 0.0, dict[Path, int]()
    catalog, kept = selection.catalog, store.pretrained()
    for task, name in {(job.first.task, b.id) for job in jobs for b in job.first.pretrained}:
        (network,) = among([catalog.bases[name]])
        if isinstance(task, UserTask):
            data = catalog.datasets[task.content]
            examples = data.train.joined(data.valid).joined(data.test)
            absent = kept.absent(network, examples)
            count, added = len(absent.keys() - added.keys()), added | absent
        else:  # The stimuli are not drawn yet, and any images of their size take as long.
            count, blank = sum(task.sizes), np.zeros((BATCH_SIZE, *task.card.shape), np.uint8)
            examples = Split(blank, np.zeros(BATCH_SIZE, np.int32))
            added[Path(task.name, name)] = count * max(
                kept.absent(network, examples).values(), default=0
            )
        seconds += count and count * speed.pretrained(network, examples)
    return seconds, sum(added.values())


def table(selection: Selection, store: Store, allowed: Resources) -> Table:
    seconds, outlook = dict[str, float](), list[str]()
    try:
        if found := estimate(selection, store, allowed):
            seconds, outlook = found.by_group, list(_outlook(found, store))
    except UserError as error:
        outlook = [f"It would be refused: {error}"]

    conditions: dict[str, list[Run]] = {}
    for run in selection.runs:
        conditions.setdefault(run.condition, []).append(run)
    lines, reused, sweep_rows = [], 0, selection.sweep_rows
    for condition, runs in conditions.items():
        first, done = runs[0], sum(map(store.is_finished, runs))
        reused += done
        time = sum(seconds.get(group, 0) for group in {run.group for run in runs})
        cells = {
            "network": str(first),
            "condition": condition,
            "examples": f"{first.sizes.train:,}",
            "parameters": f"{first.outline.footprint.parameters:,}",
            "to train": f"{len(runs) - done:,}",
            "to reuse": f"{done:,}",
            "time": wording.duration(time) if time else "",
            "sweep row": str(sweep_rows.get(first.group, "")),
        }
        lines.append(cells)
    totals = f"{len(selection.runs) - reused} to train and {reused} to reuse"
    note = " ".join([f"{totals}, in {len(lines)} condition{'s' * (len(lines) > 1)}.", *outlook])
    return Table.of("plan", "Dry run", lines, note)


def _outlook(found: Estimate, store: Store) -> Iterator[str]:
    yield (
        f"Expect about {wording.duration(found.seconds)} on {found.workers} of this machine's "
        f"cores, {wording.size(found.memory)} of memory and {wording.size(found.disk)} of disk."
    )
    if found.share < _BUSY_BELOW:
        busy = wording.duration(found.seconds / found.share)
        yield f"If other programs stay as busy as they are now, it will take about {busy}."
    if without_plugins() is None:
        yield "If JAX finds an accelerator, the time will differ."
    root = store.root.absolute()
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if free < found.disk:
        yield f"Only {wording.size(free)} is free there. --activations_gb=0 would need less."
