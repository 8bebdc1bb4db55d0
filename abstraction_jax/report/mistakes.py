"""Where a network goes wrong: its worst mistakes, its weakest classes and its doubtful labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from abstraction_jax.data.class_weights import recalls
from abstraction_jax.report.page import Exhibit, Gallery, Item
from abstraction_jax.report.plots.contact_sheet import thumbnail
from abstraction_jax.report.table import Bold, Table
from abstraction_jax.store import previews
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store

_MOST_CLASSES = 20
_MOST_NAMED = 6
_MOST_SAMPLES = 6


class StoredAnswers(NamedTuple):
    """What the store keeps of a run's answers. `learning/scoring.py` names the arrays."""

    title: str
    classes: Sequence[str]
    arrays: Mapping[str, np.ndarray]
    previews: Mapping[int, bytes | str]

    @classmethod
    def of(cls, row: Row, result: Result, store: Store) -> "StoredAnswers | None":
        """Returns None for a run of format 1 or 2, which kept too little."""
        arrays, task = store.test_arrays(row.run), result.description.task
        if "answers" not in arrays:
            return None
        content, places = task.get("content", ""), arrays["mistakes"]
        if "rows" not in arrays:  # Format 3 kept the names of the test examples beside the data.
            listed = store.test_names(content)
            arrays["mistaken_names"] = np.array([listed[place] for place in places if listed], str)
            arrays["rows"] = np.full(len(arrays["truth"]), -1)
        fold = f", fold {row.fold}" if row.fold else ""
        title = f"{row.task}: the {row.scored_on} answers of {row.arch}{fold}"
        classes = [str(label) for label in task.get("classes", (0, 1))]
        return cls(title, classes, arrays, previews.read(store, content))

    def mistakes(self) -> list[Item]:
        arrays, figures = self.arrays, []
        for i, place in enumerate(arrays["mistakes"]):
            truth, answer = (self.classes[arrays[name][place]] for name in ("truth", "answers"))
            caption = f"{truth}, taken for {answer} ({arrays['confidence'][i]:.0%})"
            names = arrays["mistaken_names"]
            shown = self._shown(arrays["rows"][place], arrays["mistaken_inputs"][i])
            figures.append((shown, caption, names[i] if len(names) else f"test example {place}"))
        return [Gallery("Its most confident mistakes", figures)] if figures else []

    def doubts(self) -> list[Item]:
        arrays, figures = self.arrays, []
        for i, row in enumerate(arrays.get("doubted_rows", ())):
            label, other = (self.classes[arrays[n][i]] for n in ("doubted_labels", "suggested"))
            shown = self._shown(row, arrays["doubted_inputs"][i])
            caption = f"labelled {label}, looks like {other}"
            figures.append((shown, caption, arrays["doubted_names"][i]))
        return [Gallery("The most doubtful labels", figures)] if figures else []

    def samples(self) -> list[Exhibit]:
        """Returns one example of each of a few classes."""
        rows, truth = self.arrays["rows"], self.arrays["truth"]
        places = [place for place in _sampled(truth) if rows[place] in self.previews]
        return [(self.previews[rows[place]], self.classes[truth[place]], "") for place in places]

    def weakest(self) -> list[Item]:
        truth, answers, lines = self.arrays["truth"], self.arrays["answers"], []
        for label, recall in list(recalls(truth, self.arrays["correct"]).items())[:_MOST_CLASSES]:
            if len(wrong := answers[(truth == label) & (answers != label)]):
                usual = self.classes[int(np.bincount(wrong).argmax())]
                count = f"{100 * (1 - recall):.0f}% of {np.sum(truth == label):,}"
                lines.append([self.classes[label], count, usual])
        header = ["class", "wrong", "mostly taken for"]
        table = Table("weakest_classes", "The classes with most errors", header, lines)
        return [table] if lines else []

    def confusion(self, name: str, folded: bool = False) -> list[Item]:
        """Returns the confusion matrix with each class's recall, or for many classes the recall."""
        truth, answers, lines = self.arrays["truth"], self.arrays["answers"], []
        columns = self.classes if len(self.classes) <= _MOST_CLASSES else []
        for label, recall in sorted(recalls(truth, self.arrays["correct"]).items()):
            given = np.bincount(answers[truth == label], minlength=len(columns))[: len(columns)]
            cells = [(Bold if j == label else str)(count or "") for j, count in enumerate(given)]
            lines.append([self.classes[label], f"{100 * recall:.1f}", *cells])
        note = "A row has the answers for one true class. Recall is the part of them that is right."
        header = ["true class", "recall, %", *columns]
        return [Table(name, self.title, header, lines, note, folded or not columns)]

    def _shown(self, row: int, array: np.ndarray) -> bytes | str:
        return self.previews.get(row) or thumbnail(array)


def rows_shown(arrays: Mapping[str, np.ndarray]) -> list[int]:
    """Returns the examples whose previews a report would show."""
    if "rows" not in arrays:
        return []
    places = [*arrays["mistakes"], *_sampled(arrays["truth"])]
    return [*arrays["rows"][places].tolist(), *map(int, arrays.get("doubted_rows", ()))]


def _sampled(truth: np.ndarray) -> list[int]:
    return np.unique(truth, return_index=True)[1][:_MOST_SAMPLES].tolist()


def recall_sentence(classes: Sequence[object], arrays: Mapping[str, np.ndarray]) -> str:
    """Names the classes that are found least often."""
    by_class = recalls(arrays["truth"], arrays["correct"])
    lowest = [f"{classes[label]} {recall:.0%}" for label, recall in by_class.items()][:_MOST_NAMED]
    subject = "Recall" if len(lowest) == len(by_class) else "The lowest recall"
    return f"{subject} by class: {', '.join(lowest)}."
