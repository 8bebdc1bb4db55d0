"""What a command ends on when it has run one of the paper's tables, or a reduced paper."""

import dataclasses
from collections.abc import Sequence

from abstraction_jax.paper import tables, trend
from abstraction_jax.paper.study import studies
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row


def closing_table(rows: Sequence[Row], labels: Sequence[str]) -> list[Table]:
    """Returns what sums up a command's rows better than a list of them would, if anything does."""
    if not (found := studies(rows)):
        return []
    study = found[0]  # The one with the paper's own settings, if it is there.
    for table in tables.numbered_tables(study):
        if list(labels) == [table.label] and not table.folded:
            return [dataclasses.replace(table, note=tables.legend(study))]
    return [table] if study.is_reduced and len((table := trend.table(study)).rows) > 1 else []
