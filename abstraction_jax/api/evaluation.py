"""Scoring a task on labelled examples that it has not learned from."""

from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.api import inference
from abstraction_jax.data import splitting, user_data
from abstraction_jax.data.dataset import TaskCard, seen_by
from abstraction_jax.data.examples import Collection
from abstraction_jax.data.labels import Label, number_classes
from abstraction_jax.data.preparing import Checked
from abstraction_jax.errors import UserError
from abstraction_jax.execution.resources import Resources
from abstraction_jax.models.model import Column, Model, require_model
from abstraction_jax.report.statistics import wilson_interval
from abstraction_jax.store.pretrained import Cache

_UNKNOWN = -1


class Answers(NamedTuple):
    """Each example that was scored."""

    inputs: np.ndarray  # Its row number or file name.
    truths: np.ndarray
    labels: np.ndarray  # What the model answered.
    probabilities: np.ndarray  # Of that answer.


class Evaluation(NamedTuple):
    error: float  # In percent, like all other rates.
    interval: tuple[float, float]
    majority_error: float
    confusion: np.ndarray  # [true class, predicted class]
    classes: tuple[Label, ...]
    scored: str  # Which of the examples were used.
    left_out: int  # How many the task or its bases were trained or stopped on.
    answers: Answers

    @property
    def recall(self) -> dict[Label, float]:
        """The share of each class that was found, for the classes that occur."""
        rows = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {label: float(100 * found / count) for label, found, count in rows if count}

    @property
    def balanced_error(self) -> float:
        """The error if every class were as common as the others."""
        return 100 - float(np.mean(list(self.recall.values())))


def evaluate(
    model: Model,
    inputs: Any,
    labels: Any = None,
    task: str | None = None,
    pixel_max: float | None = None,
    memory_gb: float | None = None,
    cache: Cache = True,
) -> Evaluation:
    """Scores a task on what `predict` takes. A file or folder may bring its own labels.

    Data with a test split is scored on that, and the very data that a command trained the task on
    is scored on the test examples that it held out. Images that the task or its bases learned from
    are left out, unless there are no others.

    >>> score = aj.evaluate(model, x, y)
    >>> score.error < 10, score.confusion.shape
    (True, (2, 2))
    """
    require_model(model)
    column, room = model.columns[model.position(task)], Resources(memory_gb=memory_gb).room_for_data
    card = column.task
    collection = user_data.in_order(inference.collect(card, inputs, labels, True, room))
    scored = "all examples"
    if "test" in collection:
        collection, scored = {"test": collection["test"]}, "the test split"
    parts = inference.check(card, collection, pixel_max)
    classes, positions = number_classes(user_data.labels_of(collection))
    truths = _positions_in(card, classes, parts[0].examples.source)[positions]

    learners = [each.task for each in Model.of(column).columns if not each.task.is_table]
    wanted, seen = truths != _UNKNOWN, seen_by(learners)
    contents, answers, confidence = _answer(column, parts, wanted, seen, cache)
    is_seen = wanted & np.isin(contents, seen)
    if (held_out := _held_out(card, collection, parts, positions, contents)) is not None:
        wanted, scored = wanted & held_out, "the test examples that its training held out"
    elif is_seen.any():
        scored = "the examples that it has not seen" if scored == "all examples" else scored
    if not (wanted & ~is_seen).any():
        scored, is_seen = "examples that it learned from, so this is no test", np.zeros_like(wanted)
        _, answers, confidence = _answer(column, parts, wanted, seen[:0], cache)

    rows = np.flatnonzero(wanted & ~is_seen)
    if (
        card.is_table
        and held_out is None
        and (equal := np.isin(contents[rows], seen_by([card])).sum())
    ):
        scored += f", of which {equal:,} equal a row that it learned from"
    names = np.array(
        [n for p in parts for n in p.examples.names_of(range(len(p.examples)))], object
    )
    known = np.array(card.classes)
    confusion = np.zeros((len(known),) * 2, np.int64)
    np.add.at(confusion, (truths[rows], answers[rows]), 1)
    error = 100 * (len(rows) - int(confusion.trace())) / len(rows)
    return Evaluation(
        error,
        wilson_interval(error, len(rows)),
        100 * (len(rows) - int(np.bincount(truths[rows]).max())) / len(rows),
        confusion,
        card.classes,
        scored,
        int(is_seen.sum()),
        Answers(names[rows], known[truths[rows]], known[answers[rows]], confidence[rows]),
    )


def _positions_in(card: TaskCard, classes: tuple[Label, ...], source: str) -> np.ndarray:
    """Finds classes among a task's. Only a task that was cut from more classes may lack some."""
    known = {str(label): position for position, label in enumerate(card.classes)}
    positions = np.array([known.get(str(label), _UNKNOWN) for label in classes])
    is_unknown = positions == _UNKNOWN
    if is_unknown.all() or (is_unknown.any() and not card.subset):
        raise UserError(
            f"{source} has the class {classes[is_unknown.argmax()]!r}, which the task {card.name} "
            f"lacks. Its classes are {', '.join(list(known)[:30])}."
        )
    return positions


def _answer(
    column: Column, parts: list[Checked], wanted: np.ndarray, seen: np.ndarray, cache: Cache
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns all contents, and the answer and its probability where wanted and not seen."""
    contents, answers, confidence = (np.zeros(len(wanted), t) for t in (np.uint64, int, float))
    start = 0
    for chunk in inference.chunks(parts):
        assert chunk.originals is not None
        rows, found = np.arange(start, start + len(chunk)), chunk.originals.contents
        contents[rows], start = found, start + len(chunk)
        is_new = np.searchsorted(seen, found, "left") == np.searchsorted(seen, found, "right")
        if (asked := wanted[rows] & is_new).any():
            shares = inference.probabilities(column, chunk.take(asked), cache)
            answers[rows[asked]], confidence[rows[asked]] = shares.argmax(1), shares.max(1)
    return contents, answers, confidence


def _held_out(
    card: TaskCard,
    collection: Collection,
    parts: list[Checked],
    labels: np.ndarray,
    contents: np.ndarray,
) -> np.ndarray | None:
    """Marks the task's test examples, if this is the very data that it drew them from."""
    draw = card.held_out
    if not (draw and draw.with_test):
        return None
    if draw.source != user_data.identity_of([part.examples for part in parts], labels):
        return None
    kept_copies_together = card.seen and not card.is_table
    rows = splitting.split_rows(
        user_data.rows_of(collection),
        labels,
        *draw[1:],
        contents=contents if kept_copies_together else None,
    )
    return np.isin(np.arange(len(labels)), rows["test"])
