"""How much the bases' own initial weights add to the spread between a block's repetitions."""

import math
import statistics
from collections.abc import Sequence

from abstraction_jax.paper.study import Study
from abstraction_jax.report.conditions import Condition
from abstraction_jax.report.table import Table

_NOTE = (
    "Test error in percent, and its standard deviation (sd) between repetitions. On shared bases "
    "only the block's initial weights differ. On paired bases, repetition i reads the bases' "
    "repetition i. The last line is the root mean square of sd / mean."
)


def table(study: Study, others: Sequence[Study]) -> Table:
    """Compares a study with the one that differs only in pairing its bases. It may have no rows."""
    changes = {*study.changes.split(), "paired_bases"}
    twins = (o for o in others if o is not study and set(o.changes.split()) == changes)
    both = (
        (study.found[key], condition)
        for twin in twins
        for key, condition in twin.blocks.items()
        if key in study.found
    )
    pairs = [pair for pair in both if all(len(condition.rows) > 1 for condition in pair)]
    lines = []
    for pair in pairs:
        row = pair[0].first
        names = [row.task, f"{row.arch} on {len(row.base_names)} bases"]
        lines.append([*names, *(text for condition in pair for text in _cells(condition))])
    if pairs:
        overall = [f"{_relative_spread(side):.1%}" for side in zip(*pairs, strict=True)]
        lines.append(["all", "", "", overall[0], "", overall[1]])
    header = ["task", "block", "shared bases", "sd, shared", "paired bases", "sd, paired"]
    return Table("base_variance", "Variance due to the bases", header, lines, _NOTE)


def _cells(condition: Condition) -> list[str]:
    return [condition.summary, f"{statistics.stdev(condition.errors):.2f}"]


def _relative_spread(conditions: Sequence[Condition]) -> float:
    ratios = (statistics.variance(c.errors) / (c.mean**2 or 1) for c in conditions)
    return math.sqrt(statistics.fmean(ratios))
