"""What the report contains, in order."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abstraction_jax.experiments.results import Row
from abstraction_jax.experiments.store import Result, Store
from abstraction_jax.report import claims, comparison, computation, paper_tables, plots, sequences
from abstraction_jax.report.contact_sheet import contact_sheet
from abstraction_jax.report.study import Study, studies
from abstraction_jax.report.table import Table

_LONGEST_OPEN_TABLE = 30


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
    ]
    many = len(tables[0].rows) > _LONGEST_OPEN_TABLE
    found = [Section("Results", [dataclasses.replace(t, folded=many) for t in tables if t.rows])]
    by_run = {row.run: row for row in rows}
    for number, stages in enumerate(store.sequences(), start=1):
        matrix = sequences.tables(stages, by_run, results, f"sequence_{number}")
        found.append(Section(f"Sequence {number}", matrix))
    if results:
        caption = "Each run's validation error. The dot marks the epoch whose weights were kept."
        curves = Picture("learning_curves", caption, plots.learning_curves(rows, results))
        found.append(Section("Learning curves", [curves]))
        found.append(Section("Sample test images", _samples(rows, results, store)))
    paper = [paper_section(study, number) for number, study in enumerate(studies(rows), start=1)]
    return [section for section in (paper + found if many else found + paper) if section.items]


def paper_section(study: Study, number: int = 1) -> Section:
    tables = paper_tables.tables(study)
    items: list[Table | Picture] = [*claims.tables(study)]
    items += [table for table in tables if not (study.changes and table.folded)]
    if len(study.blocks) > 1:
        bars = "A point is one condition on 330,000 examples, and its bar runs from best to worst."
        items += [
            Picture("error_against_bases", bars, plots.error_against_bases(study)),
            Picture("error_against_parameters", bars, plots.error_against_parameters(study)),
        ]
    if study.blocks:
        items.append(computation.table(study))
    if not study.changes:
        return Section("The paper", items, paper_tables.LEGEND)
    title = f"The paper's conditions, with {study.changes}"
    return Section(title, items, paper_tables.LEGEND, folder=f"variant_{number}")


def _samples(rows: Sequence[Row], results: Mapping[str, Result], store: Store) -> list[Picture]:
    runs = {row.task: row.run for row in rows if row.run in results}
    pictures = []
    for task, run in sorted(runs.items())[: plots.MOST_PANELS]:
        test = store.test_arrays(run)
        if test["inputs"].ndim == 4:
            classes = results[run]["description"]["task"].get("classes", (0, 1))
            caption = f"{task}. Classes: {', '.join(str(classes[i]) for i in test['labels'])}."
            pictures.append(
                Picture("", caption, contact_sheet(test["inputs"], len(test["inputs"])))
            )
    return pictures
