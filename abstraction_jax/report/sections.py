"""What the report contains, in order."""

import dataclasses
from collections.abc import Mapping, Sequence

from abstraction_jax.report import comparison, diagnostics, few_examples, sequences, transfer
from abstraction_jax.report.page import Picture, Section
from abstraction_jax.report.plots import charts, importance, trade_offs
from abstraction_jax.report.plots.contact_sheet import contact_sheet
from abstraction_jax.report.plots.learning_curves import learning_curves
from abstraction_jax.report.table import Table
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store

_LONGEST_OPEN_TABLE = 30
_MOST_OPEN_COMPARISONS = 3


def sections(
    rows: Sequence[Row],
    results: Mapping[str, Result],
    store: Store,
    more: list[Section],
    published: comparison.Published,
) -> list[Section]:
    """Returns the report. Curves, samples and sequences need `results`; the rest only `rows`."""
    tables = [
        comparison.comparison(rows, published),
        comparison.cross_validation(rows),
        *comparison.labelled_comparisons(rows, published),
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
    for number, steps in enumerate(store.sequences(), start=1):
        matrix = sequences.tables(steps, by_run, results, f"sequence_{number}")
        found.append(Section(f"Sequence {number}", matrix))
    if any(row.run in results and row.epochs and not (row.trial or row.diverged) for row in rows):
        caption = "Each run's validation error. The dot marks the epoch whose weights were kept."
        picture = Picture("learning_curves", caption, learning_curves(rows, results))
        found.append(Section("Learning curves", [picture]))
        found.append(Section("Sample test images", _samples(rows, results, store)))
    return [section for section in (more + found if many else found + more) if section.items]


def _transfer(rows: Sequence[Row], store: Store) -> Section:
    found = transfer.comparisons(store.comparisons(), rows, store)
    items: list[Table | Picture] = []
    if wide := [each for each in found if len(each.contrasts) > 1][: charts.MOST_PANELS]:
        caption = "Each method's mean error on the new task, against {}."
        forgetting = caption.format("its forgetting of old ones")
        items += [
            Picture("against_forgetting", forgetting, trade_offs.against_forgetting(wide)),
            Picture(
                "against_size", caption.format("its size"), trade_offs.against_parameters(wide)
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
            classes = results[run].description.task.get("classes", (0, 1))
            caption = f"{task}. Classes: {', '.join(str(classes[i]) for i in test['labels'])}."
            pictures.append(
                Picture("", caption, contact_sheet(test["inputs"], len(test["inputs"])))
            )
    return pictures
