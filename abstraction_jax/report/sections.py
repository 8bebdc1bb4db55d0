"""What the report contains, in order."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abstraction_jax.digests import digest
from abstraction_jax.paper import base_variance, claims, computation, differences
from abstraction_jax.paper import plots as paper_plots
from abstraction_jax.paper import tables as paper_tables
from abstraction_jax.paper.study import Study, studies
from abstraction_jax.report import (
    charts,
    comparison,
    curves,
    diagnostics,
    few_examples,
    importance,
    sequences,
    transfer,
    transfer_plots,
)
from abstraction_jax.report.contact_sheet import contact_sheet
from abstraction_jax.report.table import Table
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Result, Store

_LONGEST_OPEN_TABLE = 30
_MOST_OPEN_COMPARISONS = 3


class Picture(NamedTuple):
    name: str  # Of its exported file. Empty if it is not exported.
    caption: str
    png: bytes


class Section(NamedTuple):
    title: str
    items: Sequence[Table | Picture]
    introduction: str = ""
    folder: str = ""  # Where its exported files go, below the others.


def sections(rows: Sequence[Row], results: Mapping[str, Result], store: Store) -> list[Section]:
    """Returns the report. Curves, samples and sequences need `results`; the rest only `rows`."""
    tables = [
        comparison.comparison(rows),
        comparison.cross_validation(rows),
        *comparison.labelled_comparisons(rows),
        comparison.old_tasks(rows, results),
        comparison.recipes(rows),
        comparison.searches(rows),
        diagnostics.table(rows),
    ]
    many = len(tables[0].rows) > _LONGEST_OPEN_TABLE
    shown = [dataclasses.replace(t, folded=many or t.folded) for t in tables if t.rows]
    found = [Section("Results", shown), _transfer(rows, store), _few_examples(rows)]
    found.append(_importance(rows, results))
    by_run = {row.run: row for row in rows}
    for number, stages in enumerate(store.sequences(), start=1):
        matrix = sequences.tables(stages, by_run, results, f"sequence_{number}")
        found.append(Section(f"Sequence {number}", matrix))
    if any(row.run in results and row.epochs and not row.trial for row in rows):
        caption = "Each run's validation error. The dot marks the epoch whose weights were kept."
        picture = Picture("learning_curves", caption, curves.learning_curves(rows, results))
        found.append(Section("Learning curves", [picture]))
        found.append(Section("Sample test images", _samples(rows, results, store)))
    paper = paper_sections(studies(rows))
    return [section for section in (paper + found if many else found + paper) if section.items]


def paper_sections(found: Sequence[Study]) -> list[Section]:
    return [_paper(study, base_variance.table(study, found)) for study in found]


def _paper(study: Study, luck_of_bases: Table) -> Section:
    tables = paper_tables.tables(study)
    items: list[Table | Picture] = [*claims.tables(study)]
    items += [table for table in tables if not (study.changes and table.folded)]
    if len(study.blocks) > 1:
        bars = "A point is one condition on 330,000 examples, and its bar runs from best to worst."
        band = f"{bars} The grey band does the same for scratch."
        items += [
            Picture("error_against_bases", band, paper_plots.error_against_bases(study)),
            Picture("error_against_parameters", bars, paper_plots.error_against_parameters(study)),
        ]
    if study.blocks:
        items += [differences.table(study), computation.table(study)]
    if luck_of_bases.rows:
        items.append(luck_of_bases)
    if not study.changes:
        return Section("The paper", items, paper_tables.LEGEND)
    title = f"The paper's conditions, with {study.changes}"
    # Named by its settings, so that one study's files never stay behind in another's folder.
    words = "_".join(re.findall(r"[A-Za-z0-9]+", study.changes))[:60]
    return Section(title, items, paper_tables.LEGEND, f"{words}-{digest(study.changes)[:6]}")


def _transfer(rows: Sequence[Row], store: Store) -> Section:
    found = transfer.comparisons(store.comparisons(), rows, store)
    items: list[Table | Picture] = []
    if wide := [each for each in found if len(each.contrasts) > 1][: charts.MOST_PANELS]:
        caption = "Each method's mean error on the new task, against {}."
        forgetting = caption.format("its forgetting of old ones")
        items += [
            Picture("against_forgetting", forgetting, transfer_plots.against_forgetting(wide)),
            Picture(
                "against_size", caption.format("its size"), transfer_plots.against_parameters(wide)
            ),
        ]
    for number, each in enumerate(found, start=1):
        table = transfer.table(each, f"controls_{number}")
        items.append(dataclasses.replace(table, folded=len(found) > _MOST_OPEN_COMPARISONS))
    return Section("Did the block help?", items)


def _few_examples(rows: Sequence[Row]) -> Section:
    if not (found := few_examples.curves(rows)):
        return Section("", [])
    caption = "Mean error, with a bar from best to worst. Validation labels count as examples."
    picture, table = (
        Picture("few_examples", caption, few_examples.plot(found)),
        few_examples.table(found),
    )
    return Section("Few examples", [picture, table] if table.rows else [picture])


def _importance(rows: Sequence[Row], results: Mapping[str, Result]) -> Section:
    if not (blocks := importance.measured(rows, results)):
        return Section("", [])
    picture = Picture("which_base", importance.CAPTION, importance.heat_maps(blocks))
    return Section("Which base mattered", [picture, importance.table(blocks)])


def _samples(rows: Sequence[Row], results: Mapping[str, Result], store: Store) -> list[Picture]:
    runs = {row.task: row.run for row in rows if row.run in results}
    pictures = []
    for task, run in sorted(runs.items())[: charts.MOST_PANELS]:
        test = store.test_arrays(run)
        if test["inputs"].ndim == 4:
            classes = results[run]["description"]["task"].get("classes", (0, 1))
            caption = f"{task}. Classes: {', '.join(str(classes[i]) for i in test['labels'])}."
            pictures.append(
                Picture("", caption, contact_sheet(test["inputs"], len(test["inputs"])))
            )
    return pictures
