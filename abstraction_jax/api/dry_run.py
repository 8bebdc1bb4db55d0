"""What a command would train and reuse, and what that would take on this machine."""

import shutil
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from abstraction_jax import wording
from abstraction_jax.data.dataset import Split
from abstraction_jax.errors import UserError
from abstraction_jax.execution import forecast
from abstraction_jax.execution.allotment import allot, within_budget
from abstraction_jax.execution.devices import Devices, without_plugins
from abstraction_jax.execution.resources import Resources
from abstraction_jax.models.pretrained import network as networks
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.selection import Selection
from abstraction_jax.planning.tasks import UserTask
from abstraction_jax.report.table import Table
from abstraction_jax.store.workdir import Store


class Forecast(NamedTuple):
    seconds: float  # If no other program uses the cores.
    workers: int
    memory: int
    disk: int
    by_group: dict[str, float]  # The seconds that each group takes one worker.


def estimate(selection: Selection, store: Store, allowed: Resources) -> Forecast | None:
    """Forecasts for the CPU, and opens no device. Returns None if nothing is left to train."""
    if not (jobs := graph.missing(selection.runs, store.is_finished)):
        return None
    processor = without_plugins() or Devices("cpu", 1, None)
    jobs = [within_budget(job, allowed, processor) for job in jobs]
    allotment, rate = allot(allowed, processor, jobs), forecast.operations_per_second()
    by_group = {name: work.total / rate for name, work in forecast.workloads(jobs, store).items()}
    training = forecast.of_busiest_worker(by_group.values(), allotment.workers)
    pretrained_seconds, pretrained_bytes = _pretrained_passes(jobs, selection, store)
    return Forecast(
        selection.seconds + pretrained_seconds + training,
        allotment.workers,
        # By now this process holds what the command's would: the data and any pretrained base.
        psutil.Process().memory_info().rss + forecast.memory(jobs, allotment),
        forecast.disk(jobs, store) + pretrained_bytes,
        by_group,
    )


def _pretrained_passes(
    jobs: list[graph.Job], selection: Selection, store: Store
) -> tuple[float, int]:
    """Returns the seconds and the bytes for running pretrained bases on examples new to them."""
    seconds, added = 0.0, dict[Path, int]()
    catalog, kept = selection.catalog, store.pretrained()
    for task, name in {(job.first.task, b.id) for job in jobs for b in job.first.pretrained}:
        (network,) = networks.among([catalog.bases[name]])
        if isinstance(task, UserTask):
            examples = catalog.datasets[task].whole
            absent = kept.absent(network, examples)
            count, added = len(absent.keys() - added.keys()), added | absent
        else:  # The stimuli are not drawn yet, and any images of their size take as long.
            blank = np.zeros((networks.BATCH_SIZE, *task.card.shape), np.uint8)
            count, examples = sum(task.sizes), Split(blank, np.zeros(len(blank), np.int32))
            size = max(kept.absent(network, examples).values(), default=0)
            added[Path(task.name, name)] = count * size
        if count:
            seconds += count * _seconds_per_example(network, examples)
    return seconds, sum(added.values())


def _seconds_per_example(network: networks.PretrainedNetwork, examples: Split) -> float:
    rows = np.linspace(0, len(examples) - 1, min(networks.BATCH_SIZE, len(examples)), dtype=int)
    # The batch runs twice, since the first time also loads the network.
    times = timeit.repeat(lambda: list(networks.run({network: rows}, examples)), number=1, repeat=2)
    return min(times) / len(rows)


def table(selection: Selection, store: Store, allowed: Resources) -> Table:
    seconds, outlook = dict[str, float](), ""
    try:
        if found := estimate(selection, store, allowed):
            seconds, outlook = found.by_group, _outlook(found, store)
    except UserError as error:
        outlook = f"It would be refused: {error}"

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
    noun = "conditions" if len(lines) > 1 else "condition"
    note = f"{totals}, in {len(lines)} {noun}. {outlook}".strip()
    return Table.of("plan", "Dry run", lines, note)


def _outlook(found: Forecast, store: Store) -> str:
    text = (
        f"Expect about {wording.duration(found.seconds)} on {found.workers} of this machine's "
        f"cores if they are idle, {wording.size(found.memory)} of memory and "
        f"{wording.size(found.disk)} of disk."
    )
    if without_plugins() is None:
        text += " If JAX finds an accelerator, the time will differ."
    root = store.root.absolute()
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if free < found.disk:
        text += f" Only {wording.size(free)} is free there. --activations_gb=0 would need less."
    return text
