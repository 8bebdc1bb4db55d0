"""Scoring a task on labelled examples that it has not learned from."""

from typing import Any, NamedTuple

import numpy as np

from abstraction_jax.api.inference import Questions, answer
from abstraction_jax.data import kinds, splitting, user_data
from abstraction_jax.data.card import TaskCard, seen_by
from abstraction_jax.data.kinds.contract import InputKind
from abstraction_jax.data.labels import Label, number_classes
from abstraction_jax.data.originals import Originals
from abstraction_jax.errors import UserError
from abstraction_jax.models.model import Model
from abstraction_jax.models.stated_error import independent_count, wilson_interval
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
    is scored on the test examples that it held out. Examples that the task or its bases learned
    from are left out with their near copies and groups, unless there are no others.

    >>> score = aj.evaluate(model, x, y)
    >>> score.error < 10, score.confusion.shape
    (True, (2, 2))
    """
    questions = Questions.of(model, inputs, task, pixel_max, memory_gb, labels, labelled=True)
    column, parts, scored = questions.column, user_data.in_order(questions.parts), "all examples"
    if "test" in parts:
        parts, scored = {"test": parts["test"]}, "the test split"
    card, questions = column.task, Questions(column, parts)
    collection = {name: part.examples for name, part in parts.items()}
    classes, positions = number_classes(user_data.labels_of(collection))
    truths = _positions_in(card, classes, next(iter(collection.values())).source)[positions]
    chunks = (chunk for part in parts.values() for chunk in part.decoded())
    originals = Originals.of([*parts.values()], [c._replace(array=np.empty(0)) for c in chunks])
    originals = originals.grouped(positions)
    hashes, wanted = originals.hashes, truths != _UNKNOWN
    seen = seen_by(each.task for each in Model.of(column).columns)
    is_seen = wanted & originals.among(card, seen)
    if (held_out := _held_out(card, parts, positions, hashes)) is not None:
        wanted, scored = wanted & held_out, "the test examples that its training held out"
    elif is_seen.any():
        scored = "the examples that it has not seen" if scored == "all examples" else scored
    has_unseen = (wanted & ~is_seen).any()
    if not has_unseen:
        scored, is_seen = "examples that it learned from, so this is no test", np.zeros_like(wanted)
    wanted &= ~is_seen
    if held_out is None and has_unseen:
        equal = np.isin(hashes[wanted], seen_by([card])).sum()
        scored += f", of which {equal:,} equal a row that it learned from" if equal else ""
        scored += ", although an export cannot tell which it learned from" if card.mark else ""

    names, answers, confidence = [], [], []
    for some in answer(questions.only(wanted), cache):
        names += some.inputs
        answers += some.probabilities.argmax(axis=1).tolist()
        confidence += some.probabilities.max(axis=1).tolist()
    truths, known = truths[wanted], np.array(card.classes)
    confusion = np.zeros((len(known),) * 2, np.int64)
    np.add.at(confusion, (truths, answers), 1)
    error = 100 * (len(truths) - int(confusion.trace())) / len(truths)
    return Evaluation(
        error,
        wilson_interval(error, independent_count(originals.groups[wanted])),
        100 * (len(truths) - int(np.bincount(truths).max())) / len(truths),
        confusion,
        card.classes,
        scored,
        int(is_seen.sum()),
        Answers(np.array(names, object), known[truths], known[answers], np.array(confidence)),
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


def _held_out(
    card: TaskCard, parts: dict[str, InputKind], labels: np.ndarray, hashes: np.ndarray
) -> np.ndarray | None:
    """Marks the task's test examples, if this is the very data that it drew them from."""
    draw = card.held_out
    if not (draw and draw.with_test):
        return None
    if draw.source != user_data.identity_of(list(parts.values()), labels):
        return None
    kept_copies_together = card.seen and kinds.of(card).has_copies(card)
    rows = splitting.split_rows(
        user_data.rows_of(parts), labels, *draw[1:], groups=hashes if kept_copies_together else None
    )
    return np.isin(np.arange(len(labels)), rows["test"])
