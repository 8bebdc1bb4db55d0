"""Reading a work directory: its report and its status."""

from collections.abc import Sequence
from pathlib import Path

from abstraction_jax.errors import UserError
from abstraction_jax.experiments import results as results_file
from abstraction_jax.experiments import status as states
from abstraction_jax.experiments.options import listed
from abstraction_jax.experiments.results import Row
from abstraction_jax.experiments.slurm import submission
from abstraction_jax.experiments.store import Result, Store
from abstraction_jax.files import Location


def write_report(
    workdir: Location, results: Location | Sequence[Location] = (), locks: bool = True
) -> list[Row]:
    """Rebuilds `results.csv`, `report.html` and the exported tables, and returns the rows.

    Args:
        workdir: a work directory, or a folder with nothing but a `results.csv`, or a new folder.
        results: more results files to merge in, such as those of other machines.
        locks: False on a file system that has none.
    """
    store, paths = Store(workdir, locks), [Path(path).expanduser() for path in listed(results)]
    if store.results_csv.exists() and not store.has_results():
        paths.insert(0, store.results_csv)
    if not store.exists() and not paths:
        raise UserError(f"{store.root} holds no results. Train first, or give --results.")
    return rebuild(store, paths)[0]


def status(workdir: Location, locks: bool = True) -> list[states.Entry]:
    """Returns what is running, failed, waiting and done."""
    store = Store(workdir, locks)
    if not store.exists():
        raise UserError(f"{store.root} is not a work directory.")
    return states.entries(store, submission.queued_runs(store))


def rebuild(store: Store, paths: Sequence[Path] = ()) -> tuple[list[Row], dict[str, Result]]:
    # Imported here because Matplotlib takes a second to load, and workers never need it.
    from abstraction_jax.report import writing

    if not store.exists() and store.report_html.exists() and not writing.is_ours(store.report_html):
        raise UserError(f"{store.report_html} is not our report. Choose another --workdir.")
    others = {str(path): results_file.read(path) for path in paths}
    results_file.merge(others)  # Refuses a conflict before any folder is made.
    is_only_source = list(paths) == [store.results_csv]
    if store.results_csv in paths and not is_only_source:
        results_file.require_no_other_columns(store.results_csv)
    with store.locked():
        if store.merged_csv.exists():
            others = {str(store.merged_csv): results_file.read(store.merged_csv), **others}
        results = store.results()
        rows = results_file.merge({str(store.root): results_file.rows_of(results, store), **others})
        if paths and store.exists():  # Or the next training would drop them from results.csv.
            results_file.write(store.merged_csv, results_file.merge(others))
        if not is_only_source:
            results_file.write(store.results_csv, rows)
        writing.write_report(store, rows, results)
    return rows, results
