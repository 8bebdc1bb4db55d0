"""The tables that any experiment gets: its conditions side by side, recipes and old tasks."""

import collections
import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence

from abstraction_jax.planning.options import RECIPE
from abstraction_jax.report import conditions
from abstraction_jax.report.table import Table
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row

Published = Callable[[Row], str]  # What others report for a row's condition, or nothing.


def comparison(rows: Sequence[Row], published: Published) -> Table:
    used_as_base = {run for row in rows for run in row.base_runs.split("+")}

    def is_base(condition: conditions.Condition) -> bool:
        return not condition.first.bases and any(row.run in used_as_base for row in condition.rows)

    # Bases come first, and then each task's blocks next to its networks from scratch.
    grouped = sorted(conditions.pooled(rows), key=lambda c: (not is_base(c), c.first.task))
    lines = []
    for condition, settings in zip(grouped, conditions.differences(grouped), strict=True):
        first, folds = condition.first, {row.fold for row in condition.rows}
        low, high = condition.interval
        cells = {
            "task": first.task,
            "role": "base" if is_base(condition) else first.method,
            "network": first.arch,
            "bases": first.bases,
            "settings": settings,
            "examples": f"{first.train_size:,}",
            "parameters": f"{first.trainable_params:,}",
            "runs": str(len(condition.rows)),
            "folds": f"{len(folds)} of {first.folds}" if first.fold else "",
            "validation": f"{statistics.fmean(row.valid_error for row in condition.rows):.1f}",
            "test error": condition.summary,
            "balanced": "" if condition.balanced is None else f"{condition.balanced:.1f}",
            "95% interval": f"{low:.1f}-{high:.1f}",
            "majority": "" if first.has_stimuli else f"{first.majority_error:.1f}",
            "published": published(first),
        }
        lines.append(cells)
    for row in conditions.diverged(rows):
        cells = {"task": row.task, "role": row.method, "network": row.arch, "bases": row.bases}
        lines.append(cells | {"runs": "1", "test error": "diverged"})
    note = "Test error is mean (best-worst) over the runs. The interval is for the finite test set."
    if any(row.left_out for row in rows):
        note += " Where there are no test examples, it is the error of left-out answers."
    if not all(row.has_stimuli for row in rows):
        note += " Majority is the error of always answering the most common class."
    for task, count in {row.task: row.overlap for row in rows if row.overlap}.items():
        note += f" The given splits of {task} overlap: {count:,} test examples were learned from."
    return Table.of("results", "Every network: error, %", lines, note)


def labelled_comparisons(rows: Sequence[Row], published: Published) -> list[Table]:
    """Returns a table for each label in the sweeps' `table` column."""
    tables = []
    labels = sorted({label for row in rows for label in row.table.split("+") if label})
    for position, label in enumerate(labels, start=1):
        table = comparison([row for row in rows if label in row.table.split("+")], published)
        name, title = f"sweep_{position}", f"Sweep table {label}: test error, %"
        tables.append(dataclasses.replace(table, name=name, title=title, label=label))
    return tables


def recipes(rows: Sequence[Row]) -> Table:
    """Returns each recipe that was used, with the sizes of the splits and the tasks that had it."""
    tasks: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
    for row in (row for row in rows if row.epochs and not row.trial):
        sizes = f"{row.train_size:,} / {row.valid_size:,} / {row.test_size:,}"
        settings = ((name, row.setting(name)) for name in (*RECIPE, "search_rates"))
        recipe = " ".join(f"{name}={value}" for name, value in settings if value)
        tasks[sizes, recipe][row.task] = None
    lines = [[", ".join(names), sizes, recipe] for (sizes, recipe), names in tasks.items()]
    return Table("recipes", "Data and recipes", ["tasks", "train / valid / test", "recipe"], lines)


def old_tasks(rows: Sequence[Row], results: Mapping[str, Result]) -> Table:
    """Returns each base's error from its own file, and from the files of the blocks on it."""
    measured = collections.defaultdict(list)
    for row in (row for row in rows if row.is_block and row.run in results):
        for old in results[row.run].old_tasks:
            measured[old.task, old.run, old.before].append(old.after)
    lines = []
    for (task, _, before), afters in sorted(measured.items()):
        after = max(afters, key=lambda value: abs(value - before))
        lines.append(
            [task, f"{before:.2f}", f"{after:.2f}", f"{after - before:g}", str(len(afters))]
        )
    header = ["old task", "before", "after", "change", "blocks"]
    note = "After is measured in the saved model of each block. The largest change is shown."
    return Table("old_tasks", "Test error on the old tasks, %", header, lines, note)
