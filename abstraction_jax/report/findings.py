"""What a user's own task came to, and what to do next: its labels, mistakes and learning curve."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from abstraction_jax.models.stated_error import NO_ESTIMATE
from abstraction_jax.report import mistakes
from abstraction_jax.report.page import Plot, Section
from abstraction_jax.report.plots import charts
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store
from abstraction_jax.training import fit

_DOUBTS = (
    "A fit that left each of these examples out took it for another class. Check them, the first "
    "most of all. --mode=review lists them all, and --mode=update corrects a label."
)
_WORTHWHILE = 0.85  # The error falls to this part of itself, or less, when the labels double.
_FEWEST_FOR_A_PLATEAU = 100  # With fewer labels, a few answers decide whether the curve is flat.


def latest(rows: Sequence[Row], results: Mapping[str, Result], store: Store) -> Row | None:
    """Returns the run whose model the last command gave, if that learned a user's data."""
    asked = (row for row in rows if row.condition == store.latest() and row.run in results)
    return fit.best({row: results[row.run].history for row in asked if not row.has_stimuli})


def headline(row: Row) -> str:
    return f"{row.task}: {row.stated if row.scored else NO_ESTIMATE}"


def sections(row: Row, result: Result, store: Store) -> list[Section]:
    answers = mistakes.StoredAnswers.of(row, result, store)
    found = [Section("The answer", [], lead=headline(row))]
    if answers is None or not row.scored:
        return found
    found += [
        Section("Doubtful labels", answers.doubts(), _DOUBTS),
        Section("Mistakes", answers.mistakes(), lead=_tally(answers)),
        Section("Weakest classes", [*answers.weakest(), *answers.confusion("confusion_1", True)]),
    ]
    if len(curve := answers.arrays.get("curve", ())) > 1:
        caption = "The error of left-out answers, when only some of the labels are learned from."
        picture = Plot("more_labels", caption, _plot(row.task, np.asarray(curve)))
        found.append(
            Section("Would more labels help?", [picture], lead=_outlook(np.asarray(curve)))
        )
    return found


def _tally(answers: mistakes.StoredAnswers) -> str:
    correct = answers.arrays["correct"]
    text = f"{np.sum(~correct):,} of {len(correct):,} answers were wrong."
    is_shown_above = np.isin(answers.arrays.get("doubted_rows", ()), answers.arrays["rows"]).any()
    return f"{text} Those with doubtful labels are shown above." if is_shown_above else text


def _outlook(curve: np.ndarray) -> str:
    """Compares the last point with the one that has nearest to half its examples."""
    (examples, error), earlier = curve[-1], curve[:-1]
    fewer, before = earlier[np.abs(np.log(2 * earlier[:, 0] / examples)).argmin()]
    change = f"From {fewer:,.0f} to {examples:,.0f} labels, the error went from {before:.1f}% to "
    if error == 0:
        return f"{change}0%. Only harder examples could show whether more would help."
    if error <= _WORTHWHILE * before:
        return f"Probably. {change}{error:.1f}%."
    if examples < _FEWEST_FOR_A_PLATEAU:
        return f"So few labels cannot tell. {change}{error:.1f}%. Mend doubtful ones, and add more."
    return f"Only a little. {change}{error:.1f}%. Mend doubtful labels, or try other bases."


def _plot(task: str, curve: np.ndarray) -> Figure:
    figure, panels = charts.panels([task], "labelled examples", "error, %")
    panels[task].plot(*curve.T, **charts.style(0))
    panels[task].set(xlim=(0, None), ylim=(0, 1.1 * curve[:, 1].max() + 1))
    return figure
