"""Where a network goes wrong: its confusion matrix, each class's recall and its worst mistakes."""

from collections.abc import Mapping, Sequence

import numpy as np

from abstraction_jax.report.page import Gallery, Item
from abstraction_jax.report.plots.contact_sheet import thumbnail
from abstraction_jax.report.table import Bold, Table

_MOST_CLASSES = 20
_MOST_NAMED = 6


def items(
    name: str,
    title: str,
    classes: Sequence[object],
    test: Mapping[str, np.ndarray],
    file_names: Sequence[str],
    previews: Mapping[int, bytes | str],
) -> list[Item]:
    """`test` is what the store keeps of a run's answers, and `file_names` are those of format 3."""
    names = [str(each) for each in classes]
    found: list[Item] = [by_class(name, title, names, test["truth"], test["answers"])]
    figures, rows = [], test.get("rows", np.full(len(test["truth"]), -1))
    for i, place in enumerate(test["mistakes"]):
        truth, answer = names[test["truth"][place]], names[test["answers"][place]]
        where = file_names[place] if file_names else f"test example {place}"
        where = test["mistaken_names"][i] if len(test.get("mistaken_names", ())) else where
        shown = previews.get(rows[place]) or thumbnail(test["mistaken_inputs"][i])
        figures.append((shown, f"{truth}, taken for {answer} ({test['confidence'][i]:.0%})", where))
    return [*found, Gallery("Its most confident mistakes", figures)] if figures else found


def rows_shown(test: Mapping[str, np.ndarray]) -> list[int]:
    """Returns the examples whose previews `items` would show."""
    return test["rows"][test["mistakes"]].tolist() if "rows" in test else []


def recall_sentence(classes: Sequence[object], test: Mapping[str, np.ndarray]) -> str:
    """Names the classes that are found least often."""
    truth, correct = test["truth"], test["correct"]
    recall = {str(classes[i]): correct[truth == i].mean() for i in np.unique(truth)}
    lowest = sorted(recall, key=recall.__getitem__)[:_MOST_NAMED]
    shares = ", ".join(f"{name} {recall[name]:.0%}" for name in lowest)
    return f"{'Recall' if len(lowest) == len(recall) else 'The lowest recall'} by class: {shares}."


def by_class(
    name: str, title: str, names: Sequence[str], truth: np.ndarray, answers: np.ndarray
) -> Table:
    """Returns the confusion matrix with each class's recall, or for many classes the recall."""
    counts, right = (
        np.bincount(each, minlength=len(names)) for each in (truth, truth[truth == answers])
    )
    present = np.flatnonzero(counts).tolist()
    lines = []
    if len(names) <= _MOST_CLASSES:
        for i in present:
            given = np.bincount(answers[truth == i], minlength=len(names))
            cells = [(Bold if j == i else str)(count or "") for j, count in enumerate(given)]
            lines.append([names[i], f"{100 * right[i] / counts[i]:.1f}", *cells])
        note = "Each row counts the answers for one true class. Recall is the share that is right."
        return Table(name, title, ["true class", "recall, %", *names], lines, note)
    for i in sorted(present, key=lambda i: right[i] / counts[i]):
        wrong = answers[(truth == i) & (answers != i)]
        usual = names[int(np.bincount(wrong).argmax())] if len(wrong) else ""
        lines.append([names[i], f"{100 * right[i] / counts[i]:.1f}", f"{counts[i]:,}", usual])
    header = ["true class", "recall, %", "examples", "most often taken for"]
    return Table(name, title, header, lines, "Recall is the share of a class that is right.", True)
