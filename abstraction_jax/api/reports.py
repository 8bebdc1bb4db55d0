"""Reading a work directory: its report and its status."""

from collections.abc import Sequence
from pathlib import Path

from abstraction_jax.errors import UserError
from abstraction_jax.execution import status as states
from abstraction_jax.execution.slurm import submission
from abstraction_jax.files import Location
from abstraction_jax.planning.options import listed
from abstraction_jax.store import merging
from abstraction_jax.store import results as results_file
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Result, Store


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
    """Writes the results and the report, with the rows of the files at `paths` merged in."""
    # Imported here because Matplotlib takes a second to load, and workers never need it.
    from abstraction_jax.report import page as writing

    writing.require_nothing_lost(store)
    given = _read_without_conflict(paths)
    rewrites_results = list(paths) != [store.results_csv]
    if rewrites_results and store.results_csv in paths:
        results_file.require_no_other_columns(store.results_csv)
    with store.locked():
        results = store.results()
        rows = _merged_into(store, results_file.rows_of(results, store), given)
        if rewrites_results:
            results_file.write(store.results_csv, rows)
        writing.write_report(store, rows, results)
    return rows, results


def _read_without_conflict(paths: Sequence[Path]) -> dict[str, list[Row]]:
    """Refuses files that disagree with each other now, before any folder is made."""
    given = {str(path): results_file.read(path) for path in paths}
    for source, rows in given.items():
        merging.require_consistent(source, rows)
    merging.merge(given)
    return given


def _merged_into(store: Store, own: list[Row], given: dict[str, list[Row]]) -> list[Row]:
    """Returns all rows. A work directory keeps those of others, for its next training to find."""
    kept = results_file.read(store.merged_csv) if store.merged_csv.exists() else []
    others = {f"the rows merged earlier (to drop them, delete {store.merged_csv})": kept, **given}
    rows = merging.merge({str(store.root): own, **others})
    if given and store.exists():
        results_file.write(store.merged_csv, merging.merge(others))
    return rows
