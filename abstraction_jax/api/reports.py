"""Reading a work directory: its report and its status."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from abstraction_jax.errors import UserError
from abstraction_jax.execution import status as states
from abstraction_jax.execution.slurm import submission
from abstraction_jax.files import Location
from abstraction_jax.paper.study import published_for
from abstraction_jax.settings import listed, parse
from abstraction_jax.store import results as results_file
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store

Tables = str | int | Sequence[str | int]


def write_report(
    workdir: Location,
    results: Location | Sequence[Location] = (),
    locks: bool = True,
    tables: Tables = (),
) -> list[Row]:
    """Rebuilds `results.csv`, `report.html` and the exported tables, and returns the rows.

    Args:
        workdir: a work directory, or a folder with nothing but a `results.csv`, or a new folder.
        results: more results files to merge in, such as those of other machines.
        locks: False on a file system that has none.
        tables: export only these: the paper's by number, or a sweep's by its `table` column.

    >>> outcome = aj.run("workdir", task="blobs.npz", arch="NN-8", max_epochs=2)
    >>> aj.write_report("elsewhere", "workdir/results.csv") == outcome.rows
    True
    """
    store, paths = Store(workdir, locks), [Path(path).expanduser() for path in listed(results)]
    if store.results_csv.exists() and not store.has_results():
        paths.insert(0, store.results_csv)
    if not store.exists() and not paths:
        raise UserError(f"{store.root} holds no results. Train first, or give --results.")
    return rebuild(store, paths, tables, tables_must_exist=True)[0]


def status(workdir: Location, locks: bool = True) -> list[states.Entry]:
    """Returns what is running, failed, waiting and done.

    >>> _ = aj.run("workdir", task="blobs.npz", arch="NN-8", max_epochs=2)
    >>> [(entry.state, entry.name) for entry in aj.status("workdir")]
    [('done', 'NN-8 on blobs')]
    """
    store = Store(workdir, locks)
    if not store.exists():
        raise UserError(f"{store.root} is not a work directory.")
    return states.entries(store, submission.queued_runs(store))


def rebuild(
    store: Store, paths: Sequence[Path] = (), tables: Tables = (), tables_must_exist: bool = False
) -> tuple[list[Row], dict[str, Result]]:
    """Writes the results and the report, with the rows of the files at `paths` merged in."""
    # Imported here because Matplotlib takes a second to load, and workers never need it.
    from abstraction_jax.paper.sections import paper_sections
    from abstraction_jax.report import page, sections

    page.require_nothing_lost(store)
    others = {str(path): results_file.read(path) for path in paths}
    rewrites_results = list(paths) != [store.results_csv]
    if rewrites_results and store.results_csv in paths:
        results_file.require_no_other_columns(store.results_csv)
    # Files that disagree must leave no folder behind, and a lock would make one.
    with store.locked() if store.root.exists() else contextlib.nullcontext():
        results = store.results()
        kept = results_file.read(store.merged_csv) if store.merged_csv.exists() else []
        earlier = {f"the rows merged earlier (to drop them, delete {store.merged_csv})": kept}
        rows = results_file.merge(results_file.rows_of(results, store), earlier | others)
        labels = {label.casefold() for label in parse(tuple, "tables", tables)}
        content = sections.sections(
            rows, results, store, paper_sections(rows), published_for, labels
        )
        present = {page.label_of(item) for section in content for item in section.items}
        if tables_must_exist and (absent := labels - present):
            raise UserError(f"The results have no run of table {min(absent)}.")
        if others and store.exists():  # The next training here must find them.
            results_file.write(store.merged_csv, (row for row in rows if row.run not in results))
        if rewrites_results:
            results_file.write(store.results_csv, rows)
        page.write(store, content, rows, labels)
    return rows, results
