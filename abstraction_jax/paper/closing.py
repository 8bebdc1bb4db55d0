"""The tables that a command prints last, if it has run some of the paper's conditions."""

import dataclasses
from collections.abc import Sequence

from abstraction_jax.paper import claims, distance, tables, trend
from abstraction_jax.paper.study import studies
from abstraction_jax.paper.verdicts import Verdict
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row


def closing_table(rows: Sequence[Row], labels: Sequence[str]) -> list[Table]:
    """Returns the one table of the paper that was asked for, a reduced paper's trend, or none."""
    found = studies(rows)  # The one with the paper's own settings is first.
    for study in found:
        for table in tables.numbered_tables(study):
            if list(labels) == [table.label] and not table.folded:
                return [dataclasses.replace(table, note=tables.legend(study))]
    trends = (trend.table(study) for study in found if study.is_reduced)
    has_full_blocks = any(study.blocks for study in found if not study.is_reduced)
    return [] if has_full_blocks else [table for table in trends if len(table.rows) > 1][:1]


def verdict_tables(rows: Sequence[Row]) -> list[Table]:
    """Returns the claims of each study that has a verdict, with the paper's own settings last."""
    found = []
    for study in reversed(studies(rows)):
        judged = claims.judge(study)
        if any(claim.verdict is not Verdict.NOT_RUN for claim in judged):
            title = "The paper's claims" + (study.changes and f", with {study.changes}")
            lines = [[claim.name, claim.verdict.value, claim.statement] for claim in judged]
            header = ["claim", "verdict", "statement"]
            found.append(Table("claims", title, header, lines, distance.summary(study)))
    return found
