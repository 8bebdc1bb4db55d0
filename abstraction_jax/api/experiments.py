"""Experiments in a work directory: train them here, or submit them to Slurm."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

from abstraction_jax import files
from abstraction_jax.api import dry_run as dry_runs
from abstraction_jax.api import model_files
from abstraction_jax.api.reports import rebuild
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.originals import Originals
from abstraction_jax.errors import UserError
from abstraction_jax.execution import scheduler, status
from abstraction_jax.execution.events import Event, Listener, Note, to_all
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.slurm import commands, submission
from abstraction_jax.execution.slurm.options import Slurm
from abstraction_jax.execution.tensorboard import TensorBoard
from abstraction_jax.files import Location
from abstraction_jax.models import editing, model_file
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import in_order, numbered
from abstraction_jax.paper.closing import closing_table
from abstraction_jax.paper.study import published_for
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.selection import Selection
from abstraction_jax.planning.tasks import Task, UserTask
from abstraction_jax.report import comparison, findings, mistakes, sequences, summary, transfer
from abstraction_jax.report.table import Table
from abstraction_jax.store import previews
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store
from abstraction_jax.training import fit
from abstraction_jax.training.recipe import Recipe

_LOG = logging.getLogger("abstraction_jax")
_MOST_VALUES_HELD = 100_000_000


class Outcome(NamedTuple):
    """What a call asked for. The work directory's `results.csv` also has all earlier runs."""

    rows: list[Row]
    tables: list[Table]  # The first sums up the others.
    failures: list[str]  # For each group that failed, its name and the cause.


def _log(event: Event) -> None:
    if isinstance(event, Note):
        _LOG.info(event.text)


def run(
    workdir: Location,
    *,
    out: Location | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    tensorboard: bool = False,
    memory_gb: float | None = None,
    resources: Resources = Resources(workers=0),
    listener: Listener = _log,
    **settings: Any,
) -> Outcome:
    """Trains what is missing of an experiment or a sweep, and writes the results and the report.

    Args:
        workdir: keeps data, checkpoints and finished runs for reuse.
        out: a model file for the repetition that is best on validation data.
        overwrite: let `out` replace a file that is no model, or a model with other tasks.
        dry_run: only list what would be trained and what reused, and estimate the cost.
        tensorboard: also write learning curves to the work directory's `tensorboard` folder.
        memory_gb: the memory budget. By default, half of the machine's.
        resources: the flags of the machine. By default, training happens in this process.
        listener: a function that is called with each event of progress.
        **settings: as the flags: `task`, `bases`, `sweep`, `tables`, `shard` and so on.

    >>> outcome = aj.run("workdir", task="blobs.npz", arch="NN-8", max_epochs=2)
    >>> outcome.rows[0].epochs, outcome.failures
    (2, [])
    """
    if memory_gb is not None:
        resources = dataclasses.replace(resources, memory_gb=memory_gb)
    store = Store(workdir, resources.locks, resources.activations_gb)
    store.require_usable()
    if tensorboard:
        listener = to_all(listener, TensorBoard(store.tensorboard))
    selection = _select(store, resources, settings)
    export = _export_path(out, selection, store) if out else None
    replaced = selection.catalog.replaced
    if export:
        planned = _planned_tasks(selection)
        model_files.require_nothing_lost(export, planned, overwrite)
    work = None if dry_run else scheduler.missing_work(selection.runs, store, resources)
    for line in selection.catalog.descriptions + selection.advice:
        listener(Note(line))
    if dry_run:
        return Outcome([], [dry_runs.table(selection, store, resources)], [])

    failed, originals = {}, _light_originals(selection.catalog)
    if work:
        store.remember()
        scheduler.copy_inputs(work.jobs, selection.catalog, store, lambda t: listener(Note(t)))
        selection = dataclasses.replace(selection, catalog=Catalog())  # Frees the user's data.
        failed = scheduler.build(work, store, resources, listener)
    store.remember(selection.experiments)
    _keep_previews(selection, originals, store)
    all_rows, results = rebuild(store, tables=selection.tables)
    asked = {run.id for run in selection.runs}
    rows = [row for row in all_rows if row.run in asked]
    if export and not failed and (best := _best_run(selection, results)):
        model = editing.in_place_of(replaced, store.model(best))
        # Another command may have written there meanwhile, and best_bases may have left tasks out.
        kept = {name: task for name, task in planned.items() if name in model.tasks}
        old = model_files.require_nothing_lost(export, kept, overwrite)
        model_file.save(editing.in_place_of(old, model), export)
    failures = _failures(selection, failed, results)
    return Outcome(rows, _tables(selection, rows, results, store), failures)


def _select(store: Store, resources: Resources, settings: dict[str, Any]) -> Selection:
    examined = store.pretrained().examined()
    return Selection.of(room=resources.room_for_data, examined=examined, **settings)


def _light_originals(catalog: Catalog) -> dict[Task, Originals]:
    """Returns the examples as they were given, but for arrays too large to hold in training."""
    return {
        task: data.originals
        for task, data in catalog.datasets.items()
        if sum(task.sizes) * math.prod(task.card.array_shape) < _MOST_VALUES_HELD
    }


def _keep_previews(selection: Selection, originals: dict[Task, Originals], store: Store) -> None:
    for run in filter(store.is_finished, selection.runs):
        if isinstance(run.task, UserTask) and run.task in originals and not run.control:
            rows = mistakes.rows_shown(store.test_arrays(run.id))
            previews.keep(store, run.task.content, originals[run.task], rows)


def _failures(
    selection: Selection, failed: dict[str, str], results: dict[str, Result]
) -> list[str]:
    lines, sweep_rows = list(failed.items()), selection.sweep_rows
    # That a rate is too high is what a trial is there to find out.
    for run in (run for run in selection.runs if run.id in results and not run.is_trial):
        if (result := results[run.id]).history.diverged:
            cause = result.history.divergence(Recipe.from_stored(result.settled.recipe))
            lines.append((run.group, f"{run}: repetition {run.repetition} {cause}"))
    return [
        f"{line} (Row {sweep_rows[group]} of the sweep.)" if group in sweep_rows else line
        for group, line in lines
    ]


def _tables(
    selection: Selection, rows: list[Row], results: dict[str, Result], store: Store
) -> list[Table]:
    by_run = {row.run: row for row in rows}
    pairs = dict(pair for each in selection.experiments for pair in each.comparisons.items())
    compared = transfer.comparisons(pairs, rows, store)
    named = dict.fromkeys(run.id for each in selection.experiments for run in each.runs)
    asked = [by_run[run] for run in named if run in by_run] or rows
    tables = closing_table(rows, selection.tables)
    latest = findings.latest(rows, results, store)
    answer = summary.table(
        asked, compared, published_for, findings.headline(latest) if latest else ""
    )
    tables += [_with_recall(answer, selection, results, store), comparison.recipes(rows)]
    tables += [comparison.comparison(rows, published_for), comparison.old_tasks(rows, results)]
    for chain in (chain for each in selection.experiments for chain in each.sequences):
        tables += sequences.tables(chain, by_run, results, "sequence")
    tables += [transfer.table(each, "controls") for each in compared]
    return [table for table in tables if table.rows or table.name == answer.name]


def _with_recall(
    answer: Table, selection: Selection, results: dict[str, Result], store: Store
) -> Table:
    """Where a class is rare, one error cannot show whether it is found."""
    best = _best_run(selection, results)
    if len(selection.experiments) > 1 or not best or results[best.id].balanced_error is None:
        return answer
    classes = results[best.id].description.task["classes"]
    recall = mistakes.recall_sentence(classes, store.test_arrays(best.id))
    return dataclasses.replace(answer, note=f"{answer.note} {recall}")


def _best_run(selection: Selection, results: dict[str, Result]) -> Run | None:
    """Returns the best finished repetition of the first experiment's last task."""
    runs = selection.experiments[0].folds[0][-1].runs
    return fit.best({run: results[run.id].history for run in runs if run.id in results})


def submit(
    workdir: Location,
    slurm: Slurm = Slurm(),
    *,
    dry_run: bool = False,
    tensorboard: bool = False,
    resources: Resources = Resources(),
    **settings: Any,
) -> list[str]:
    """Submits to Slurm what `run` would train, unless it is already queued or running.

    Returns a line for each job, or in a dry run each command with its script. `resources` apply
    inside each task, and by default follow its allocation.

    >>> slurm = aj.Slurm(sbatch="--time=1:00:00")
    >>> print(aj.submit("workdir", slurm, task="ang_crs", dry_run=True)[0])
    # JOB1: 5 networks ...
    sbatch ...--time=1:00:00...
    """
    store = Store(workdir, resources.locks, resources.activations_gb)
    store.require_usable()
    if not (dry_run or commands.available()):
        raise UserError("sbatch is not on the PATH. Submit from a login node, or try --dry_run.")
    if tensorboard:
        TensorBoard(store.tensorboard)  # Fails here, not in every job, if it is not installed.
    selection = _select(store, resources, settings)
    given = {**dataclasses.asdict(resources), "tensorboard": tensorboard}
    flags = [f"--{name}={value}" for name, value in given.items() if value is not None]

    def missing() -> list[graph.Job]:
        return submission.not_under_way(graph.missing(selection.runs, store.is_finished), store)

    if dry_run:
        return submission.submit(jobs, store, slurm, flags, True) if (jobs := missing()) else []
    store.remember(selection.experiments)
    with store.lock(store.slurm / "lock"):  # Two submissions at once would each miss the other.
        if not (jobs := missing()):
            return []
        scheduler.copy_inputs(jobs, selection.catalog, store, _LOG.info)
        status.note(store, jobs)
        return submission.submit(jobs, store, slurm, flags, False)


def _export_path(out: Location, selection: Selection, store: Store) -> Path:
    path = files.path_of(out)
    first, *others = selection.experiments
    if others or len(first.folds) > 1 or not selection.is_whole:
        raise UserError(
            "out exports one experiment's model, so it cannot be used with a sweep, folds or a "
            "shard. The model column of results.csv names every model file."
        )
    if path.resolve().is_relative_to(store.folder("").resolve()):
        raise UserError(f"{path} is among the finished runs, which are never replaced.")
    return path


def _planned_tasks(selection: Selection) -> dict[str, Column | TaskCard]:
    """Returns the tasks that the one experiment will end with. Those to be trained are cards."""
    last = selection.experiments[0].folds[0][-1].runs[0]
    saved = (selection.catalog.bases[each.id] for each in last.bases if not isinstance(each, Run))
    tasks: list[Column | TaskCard] = [each for each in in_order(saved) if not each.retired]
    tasks += [run.task.card for run in (*sorted(last.trained_bases, key=lambda r: r.level), last)]
    return dict(zip(numbered([task.name for task in tasks]), tasks, strict=True))
