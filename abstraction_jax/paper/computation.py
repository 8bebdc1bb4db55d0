"""What a new task costs in arithmetic, as a block and from scratch."""

import collections
import statistics
from collections.abc import Callable, Sequence

from abstraction_jax.paper.study import Study, scratch
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row


def cached(row: Row) -> float:
    """Returns a run's training operations in TFLOP, if the bases see each example once."""
    return row.train_size * (row.epochs * row.train_flops + row.base_flops) / 1e12


def recomputed(row: Row) -> float:
    return row.train_size * row.epochs * (row.train_flops + row.base_flops) / 1e12


def table(study: Study) -> Table:
    by_run = {row.run: row for condition in study.found.values() for row in condition.rows}
    kinds: dict[tuple[int, str, int], list[Row]] = collections.defaultdict(list)
    for key, condition in study.found.items():
        if key.bases or key == scratch(key.task):
            kinds[len(key.bases), key.arch, -key.train_size] += condition.rows

    def mean(rows: Sequence[Row], value: Callable[[Row], float]) -> str:
        return f"{statistics.fmean(map(value, rows)):.1f}"

    def of_bases(row: Row) -> float:
        return sum(cached(by_run[run]) for run in row.base_runs.split("+"))

    lines = []
    for (bases, arch, _), rows in sorted(kinds.items()):
        known = all(run in by_run for row in rows for run in row.base_runs.split("+"))
        costs = [mean(rows, lambda row: row.epochs), mean(rows, cached), mean(rows, recomputed)]
        earlier = mean(rows, of_bases) if known else ""
        lines.append([arch, str(bases), f"{rows[0].train_size:,}", *costs, earlier])
    return Table(
        "computation",
        "Computation for one network, TFLOP",
        ["network", "bases", "examples", "epochs", "cached", "recomputed", "training the bases"],
        lines,
        "Matrix products of the training steps, averaged over tasks and repetitions. Cached passes "
        "each example through the bases once, and recomputed once in every epoch.",
    )
