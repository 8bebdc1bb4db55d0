"""The paper's part of a report."""

import re
from collections.abc import Sequence

from abstraction_jax.digests import digest
from abstraction_jax.paper import base_variance, claims, distance, plots, tables, trend
from abstraction_jax.paper.study import Study, studies
from abstraction_jax.paper.verdicts import Verdict
from abstraction_jax.report.page import Plot, Section
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row


def paper_sections(rows: Sequence[Row]) -> list[Section]:
    found = studies(rows)
    return [_section(study, base_variance.table(study, found)) for study in found]


def _section(study: Study, variance: Table) -> Section:
    numbered = tables.numbered_tables(study)
    items: list[Table | Plot] = [table] if (table := distance.table(study)).rows else []
    if study.is_reduced and (table := trend.table(study)).rows:
        items.append(table)
    if any(claim.verdict is not Verdict.NOT_RUN for claim in claims.judge(study)):
        items += claims.tables(study)
    items += [table for table in numbered if not table.folded]
    if len(study.blocks) > 1:
        spread = ", and its bar runs from best to worst" if study.repetitions > 1 else ""
        point = f"A point is one condition on {study.examples()} examples{spread}."
        plain = f"The grey {'band' if spread else 'line'} is scratch."
        band = f"Error against the number of bases. {point} {plain} {study.reduction}"
        bars = f"Error against the number of trainable parameters. {point} {study.reduction}"
        items += [
            Plot("error_against_bases", band.strip(), plots.error_against_bases(study)),
            Plot("error_against_parameters", bars.strip(), plots.error_against_parameters(study)),
        ]
    if study.blocks and not study.is_reduced:  # A reduced study gives no verdicts.
        items.append(tables.differences(study))
    if study.blocks:
        items.append(tables.computation(study))
    if variance.rows:
        items.append(variance)
    if not study.changes:
        return Section("The paper", items, tables.legend(study))
    title = f"The paper's conditions, with {study.changes}"
    # The folder is named by the settings, so that two studies never write to the same one.
    words = "_".join(re.findall(r"[A-Za-z0-9]+", study.changes))[:60]
    mark = digest(study.changes)[:6]
    if study.is_reduced:
        introduction = f"{tables.legend(study)} Its settings are {study.changes}."
        return Section("The paper, reduced", items, introduction, f"reduced-{mark}")
    return Section(title, items, tables.legend(study), f"{words}-{mark}")
