"""Experiments in a work directory: all that the command line's training and report modes do."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from abstraction_jax import files, shipped
from abstraction_jax.errors import UserError
from abstraction_jax.experiments import building, graph, model_file
from abstraction_jax.experiments import results as results_file
from abstraction_jax.experiments.catalog import Catalog
from abstraction_jax.experiments.events import Event, Listener, Note
from abstraction_jax.experiments.options import parse_all
from abstraction_jax.experiments.planning import Experiment, plan
from abstraction_jax.experiments.resources import Resources
from abstraction_jax.experiments.results import Row
from abstraction_jax.experiments.runs import Run
from abstraction_jax.experiments.store import Result, Store
from abstraction_jax.experiments.sweep import plan_sweep
from abstraction_jax.files import Location
from abstraction_jax.report import comparison, sequences
from abstraction_jax.report.table import Table


class Outcome(NamedTuple):
    """What a call asked for. The work directory's `results.csv` also has all earlier runs."""

    rows: list[Row]
    tables: list[Table]
    failures: list[str]  # For each group that failed, its name and the cause.


def _log(event: Event) -> None:
    if isinstance(event, Note):
        logging.getLogger("abstraction_jax").info(event.text)


def run(
    workdir: Location,
    *,
    sweep: Location | None = None,
    tables: Sequence[str] = (),
    out: Location | None = None,
    dry_run: bool = False,
    resources: Resources = Resources(workers=0),
    listener: Listener = _log,
    **settings: Any,
) -> Outcome:
    """Trains what is missing of an experiment or a sweep, and writes the results and the report.

    Args:
        workdir: keeps data, checkpoints and finished runs for reuse.
        sweep: a CSV file with one experiment a row, whose columns override `settings`.
        tables: run only the sweep's rows with these values in its `table` column.
        out: a file for the repetition that is best on validation data.
        dry_run: only list what would be trained and what reused.
        resources: workers and memory. By default, training happens in this process.
        listener: is told of progress.
        **settings: as the flags, such as `task="ang_crs", bases=["crs_ncrs"]`.
    """
    store, catalog, options = Store(workdir), Catalog(), parse_all(settings)
    store.require_usable()
    if tables and not sweep:
        raise UserError("tables picks rows of a sweep, and no sweep is given.")
    if sweep:
        experiments = plan_sweep(shipped.locate(sweep), options, catalog, list(map(str, tables)))
    else:
        experiments = [plan(options, catalog)]
    export = _export_path(out, experiments) if out else None
    runs = graph.with_prerequisites(run for each in experiments for run in each.runs)
    if dry_run:
        return Outcome([], [_plan_table(runs, store)], [])

    failures = building.build(runs, catalog, store, resources, listener)
    chains = [chain for each in experiments for chain in each.sequences]
    labels = {
        (run.condition, each.table) for each in experiments if each.table for run in each.runs
    }
    store.remember(labels, chains)
    all_rows, results = _write_report(store, ())
    by_run = {row.run: row for row in all_rows}
    asked = {run.id for run in runs}
    rows = [row for row in all_rows if row.run in asked]

    if export and not failures:
        best = min(experiments[0].folds[0][-1].runs, key=lambda run: by_run[run.id].valid_error)
        model_file.save(store.model(best), export)
    shown = [
        comparison.recipes(rows),
        comparison.comparison(rows),
        comparison.cross_validation(rows),
    ]
    for chain in chains:
        shown += sequences.tables(chain, by_run, results, "sequence")
    shown += [] if chains else [comparison.old_tasks(rows, results)]
    return Outcome(rows, [table for table in shown if table.rows], failures)


def write_report(workdir: Location, results: Sequence[Location] = ()) -> list[Row]:
    """Rebuilds `results.csv`, `report.html` and the exported tables, and returns the rows.

    Args:
        workdir: a work directory, or a folder with nothing but a `results.csv`, or a new folder.
        results: more results files to merge in, such as those of other machines.
    """
    store, paths = Store(workdir), [Path(path).expanduser() for path in results]
    if not store.exists() and store.results_csv.exists():
        paths.insert(0, store.results_csv)
    if not store.exists() and not paths:
        raise UserError(
            f"{store.root} holds no results. Train first, or name files with --results."
        )
    return _write_report(store, paths)[0]


def _write_report(store: Store, paths: Sequence[Path]) -> tuple[list[Row], dict[str, Result]]:
    # Imported here because Matplotlib takes a second to load, and workers never need it.
    from abstraction_jax.report import writing

    others = {str(path): results_file.read(path) for path in paths}
    results_file.merge(others)  # Refuses a conflict before any folder is made.
    with store.locked():
        results = store.results()
        rows = results_file.merge({str(store.root): results_file.rows_of(results, store), **others})
        writing.write_report(store, rows, results)
    return rows, results


def _export_path(out: Location, experiments: list[Experiment]) -> Path:
    path = Path(out).expanduser()
    if len(experiments) > 1 or len(experiments[0].folds) > 1:
        raise UserError(
            "out exports one experiment's model, so it cannot be used with a sweep or with folds. "
            "The model column of results.csv names every model file."
        )
    files.require_writable(path)
    if path.exists() and path.stat().st_size and not model_file.is_model(path):
        raise UserError(f"{path} exists and is not a model file, so it will not be overwritten.")
    return path


def _plan_table(runs: list[Run], store: Store) -> Table:
    conditions: dict[str, list[Run]] = {}
    for each in runs:
        conditions.setdefault(each.condition, []).append(each)
    lines, reused = [], 0
    for condition, members in conditions.items():
        done = sum(map(store.is_finished, members))
        reused += done
        sizes = (members[0].task.sizes.train, members[0].outline.parameters)
        counts = (f"{n:,}" for n in (*sizes, len(members) - done, done))
        lines.append([str(members[0]), condition, *counts])
    header = ["network", "condition", "examples", "parameters", "to train", "to reuse"]
    note = f"{len(runs) - reused} to train and {reused} to reuse, in {len(conditions)} conditions."
    return Table("plan", "Dry run", header, lines, note)
