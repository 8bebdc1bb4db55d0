"""What the report contains, in order: the answer, the mistakes, the curves, and then details."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from abstraction_jax.report import (
    comparison,
    conditions,
    diagnostics,
    findings,
    learned,
    mistakes,
    sequences,
    summary,
    transfer,
)
from abstraction_jax.report.page import Exhibit, Gallery, Item, Plot, Section, label_of
from abstraction_jax.report.plots import charts, few_examples, importance
from abstraction_jax.report.plots.contact_sheet import thumbnail
from abstraction_jax.report.plots.learning_curves import learning_curves
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store
from abstraction_jax.training import fit

_LONGEST_OPEN_TABLE = 30
_MOST_OPEN_COMPARISONS = 3
_MOST_NETWORKS_WITH_MISTAKES = 6


def sections(
    rows: Sequence[Row],
    results: Mapping[str, Result],
    store: Store,
    more: list[Section],
    published: comparison.Published,
    labels: Collection[str] = (),
) -> list[Section]:
    """Returns the report. Curves, pictures and sequences need `results`; the rest only `rows`.

    Args:
        more: sections from elsewhere.
        labels: if there are any, the tables with other labels are left out.
    """
    compared = transfer.comparisons(store.comparisons(), rows, store)
    asked = _without_bases(rows)
    answer = summary.table(asked, compared, published)
    is_long = len(answer.rows) > _LONGEST_OPEN_TABLE
    lead, answer = (
        answer.note,
        dataclasses.replace(answer, title="Error", note="", folded=is_long),
    )
    found = [Section("The answer", [answer] if answer.rows else [], lead=lead)]
    if latest := findings.latest(rows, results, store):
        found = findings.sections(latest, results[latest.run], store)
        if len(answer.rows) > 1:
            found.append(Section("Beside other methods", [answer], lead))
        asked = [row for row in asked if row.task != latest.task]
    mistaken = [] if is_long else _mistakes(asked, results, store, 2 if latest else 1)
    found += [
        Section("Mistakes on other tasks" if latest else "Mistakes", mistaken),
        Section("Training, epoch by epoch", _curves(rows, results)),
        Section("The block beside its controls", _controls(compared, folded=bool(latest))),
        Section("Few examples", _few_examples(rows)),
        Section("Which base mattered", _importance(rows, results)),
        *learned.sections(rows, results, store),
    ]
    by_run = {row.run: row for row in rows}
    for number, steps in enumerate(store.sequences(), start=1):
        matrix = sequences.tables(steps, by_run, results, f"sequence_{number}")
        found.append(Section(f"Sequence {number}", matrix))
    tables = [
        comparison.comparison(rows, published),
        *comparison.labelled_comparisons(rows, published),
        comparison.old_tasks(rows, results),
        comparison.recipes(rows),
        diagnostics.table(rows),
    ]
    details = [dataclasses.replace(table, folded=True) for table in tables if table.rows]
    ordered = more + found if is_long else found + more
    ordered.append(Section("Details", [*details, *_samples(rows, results, store)]))
    return [section for section in _with_labels(ordered, labels) if section.items or section.lead]


def _with_labels(content: list[Section], labels: Collection[str]) -> list[Section]:
    """Keeps only the labelled tables asked for. Details leave out a label shown elsewhere."""
    if not labels:
        return content
    *others, details = content
    elsewhere = {label_of(item) for section in others for item in section.items}

    def keeping(section: Section, kept: Collection[str]) -> Section:
        return section._replace(items=[i for i in section.items if label_of(i) in {"", *kept}])

    return [*(keeping(each, labels) for each in others), keeping(details, {*labels} - elsewhere)]


def _without_bases(rows: Sequence[Row]) -> list[Row]:
    """Leaves out the networks that are only there for a block on another task to read."""
    read = {run for row in rows for run in row.base_runs.split("+")}
    tasks = {row.task for row in rows if row.bases}
    return [row for row in rows if row.run not in read or row.task in tasks]


def _mistakes(
    rows: Sequence[Row], results: Mapping[str, Result], store: Store, first: int
) -> list[Item]:
    shown = conditions.group(row for row in rows if row.run in results and not row.is_control)
    with_block = {each.first.task for each in shown if each.first.is_block}
    shown = [each for each in shown if each.first.is_block or each.first.task not in with_block]
    items: list[Item] = []
    for number, condition in enumerate(shown[:_MOST_NETWORKS_WITH_MISTAKES], start=first):
        row = fit.best({row: results[row.run].history for row in condition.rows})
        if row and (answers := mistakes.StoredAnswers.of(row, results[row.run], store)):
            items += [*answers.confusion(f"confusion_{number}"), *answers.mistakes()]
    return items


def _curves(rows: Sequence[Row], results: Mapping[str, Result]) -> list[Item]:
    if not conditions.group(row for row in rows if row.run in results and row.epochs):
        return []
    caption = "Each run's validation error. A marker shows the epoch whose weights were kept."
    return [Plot("learning_curves", caption, learning_curves(rows, results))]


def _controls(found: Sequence[transfer.BlockAndControls], folded: bool) -> list[Item]:
    items: list[Item] = []
    folded |= len(found) > _MOST_OPEN_COMPARISONS
    for number, each in enumerate(found, start=1):
        table = transfer.table(each, f"controls_{number}")
        items.append(dataclasses.replace(table, folded=folded))
    return items


def _few_examples(rows: Sequence[Row]) -> list[Item]:
    if not (found := few_examples.curves(rows)):
        return []
    caption = "Mean error, with a bar from best to worst. Validation labels count as examples."
    return [Plot("few_examples", caption, few_examples.plot(found))]


def _importance(rows: Sequence[Row], results: Mapping[str, Result]) -> list[Item]:
    if not (blocks := importance.measured([r for r in rows if len(r.base_names) > 1], results)):
        return []
    plot = Plot("which_base", importance.CAPTION, importance.bars(blocks))
    return [plot, importance.table(blocks)]


def _samples(rows: Sequence[Row], results: Mapping[str, Result], store: Store) -> list[Item]:
    # A control's examples have no previews, so any other row of its task replaces it.
    controls_first = sorted(rows, key=lambda row: not row.is_control)
    by_task = {row.task: row for row in controls_first if row.run in results}
    galleries: list[Item] = []
    for task, row in sorted(by_task.items())[: charts.MOST_PANELS]:
        result, test = results[row.run], store.test_arrays(row.run)
        classes = result.description.task.get("classes", (0, 1))
        pairs = zip(map(thumbnail, test["inputs"]), test["labels"], strict=True)
        shown: list[Exhibit] = [(png, str(classes[label]), "") for png, label in pairs if png]
        if not shown and (answers := mistakes.StoredAnswers.of(row, result, store)):
            shown = answers.samples()
        if shown:
            galleries.append(Gallery(f"Examples of {task}", shown, folded=True))
    return galleries
