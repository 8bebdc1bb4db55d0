"""Using a trained model."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax import progress
from abstraction_jax.data import kinds, user_data
from abstraction_jax.data.dataset import Split
from abstraction_jax.data.examples import require_room
from abstraction_jax.data.kinds.contract import InputKind
from abstraction_jax.data.labels import Label
from abstraction_jax.data.originals import Originals
from abstraction_jax.data.readers import reading
from abstraction_jax.errors import DamagedInputError, UserError
from abstraction_jax.execution.resources import Resources
from abstraction_jax.models.base import Lateral
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import Model, require_model
from abstraction_jax.models.pretrained.network import among
from abstraction_jax.planning.options import parse_all
from abstraction_jax.store.pretrained import Cache, opened_cache

_FEWEST_CACHED = 32  # A server's few inputs at a time are unlikely to come again.


class Prediction(NamedTuple):
    inputs: list[str]  # A row number or file name for each input.
    labels: np.ndarray  # The classes as they were named in training, or None where rejected.
    probabilities: np.ndarray  # (inputs, classes)
    classes: tuple[Label, ...]
    # The share of left-out training examples that look more familiar. Only a closed form has it.
    novelty: np.ndarray | None = None

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each input's best class."""
        return self.probabilities.max(axis=1)


def predict(
    model: Model,
    inputs: Any,
    task: str | None = None,
    pixel_max: float | None = None,
    memory_gb: float | None = None,
    cache: Cache = True,
    reject: float = 0.0,
) -> Prediction:
    """Classifies inputs that are given as they were for training.

    Args:
        model: from `train` or `load`.
        inputs: an array, a data frame, a list of texts, paths or PIL images, or a file or folder.
        task: one of `model.tasks`, by default the newest. Its own scaling, rotation and
            permutation are applied here.
        pixel_max: the value of white, for an array that is scaled otherwise than in training.
        memory_gb: the memory budget. By default, half of the machine's.
        cache: where pretrained bases' activations are kept, as for `train`.
        reject: the share of familiar inputs to turn away. With 0.1, an input whose novelty is
            above 0.9 gets the label None.

    Raises:
        DamagedInputError: if some inputs cannot be read. It names them and has the other answers.

    >>> answers = aj.predict(model, x[:3])
    >>> answers.probabilities.shape, answers.classes
    ((3, 2), (0, 1))
    """
    questions = Questions.of(model, inputs, task, pixel_max, memory_gb)
    cells = len(questions) * len(questions.column.task.classes)
    require_room("The table of probabilities", 16 * cells, _room(memory_gb))
    answers: list[Prediction] = []
    try:
        answers.extend(answer(questions, cache, reject))
    except DamagedInputError as error:
        error.answered = _joined(answers)
        raise
    return _joined(answers)


def embed(
    model: Model,
    inputs: Any,
    task: str | None = None,
    pixel_max: float | None = None,
    memory_gb: float | None = None,
    cache: Cache = True,
) -> np.ndarray:
    """Returns the vectors that a task's answers are computed from, with a row for each input.

    It takes the arguments of `predict`. A closed form compares such vectors by their distance.

    >>> len(aj.embed(model, x[:3]))
    3
    """
    questions, parts = Questions.of(model, inputs, task, pixel_max, memory_gb), []
    for _, array, lateral in _read(questions, cache):
        parts.append(questions.column.embed(array, lateral))
        require_room("The embedding", 2 * len(questions) * parts[0][0].nbytes, _room(memory_gb))
    return np.concatenate(parts, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Questions:
    """Inputs that are known to suit the column that will answer them, by the split they came in."""

    column: Column
    parts: dict[str, InputKind]

    @classmethod
    def of(
        cls,
        model: Model,
        inputs: Any,
        task: str | None = None,
        pixel_max: float | None = None,
        memory_gb: float | None = None,
        labels: Any = None,
        labelled: bool = False,
    ) -> "Questions":
        require_model(model)
        parse_all({"pixel_max": pixel_max})
        column, room = model.columns[model.position(task)], _room(memory_gb)
        card = column.task
        found = reading.for_task(card, "the inputs", inputs, labels, labelled, room)
        return cls(
            column, {n: kinds.of(card).checked(card, p, pixel_max) for n, p in found.items()}
        )

    def __len__(self) -> int:
        return sum(map(len, self.parts.values()))

    def only(self, wanted: np.ndarray) -> "Questions":
        """Keeps the examples that are marked, counting through all the parts."""
        parts = {}
        for name, rows in user_data.rows_of(self.parts).items():
            if wanted[rows].any():
                parts[name] = self.parts[name].take(np.flatnonzero(wanted[rows]))
        return Questions(self.column, parts)

    def chunks(self, with_hashes: bool, doing: str = "Predicting") -> Iterator[Split]:
        """Yields a few examples at a time, with labels of -1. Any damage is raised at the end."""
        damage: list[str] = []
        with progress.bar(doing, len(self)) as bar:
            for part in self.parts.values():
                for chunk in _undamaged(part, with_hashes, damage):
                    yield chunk
                    bar.update(len(chunk))
        if damage and len(damage) == len(self):
            raise UserError(damage[0] if len(self) == 1 else f"No input can be read. {damage[0]}")
        if damage:
            count = f"{len(damage):,} of {len(self):,} inputs cannot be read:"
            raise DamagedInputError("\n  ".join([count, *damage]))


def _undamaged(part: InputKind, with_hashes: bool, damage: list[str]) -> Iterator[Split]:
    """Finds each example that cannot be decoded by halving the rest, and adds it to `damage`."""
    start = 0
    try:
        for chunk in part.decoded(with_hashes):
            originals, count = Originals.of([part], [chunk], start), len(chunk.array)
            yield Split(part.for_columns(chunk.array), np.full(count, -1), originals)
            start += count
    except UserError as error:
        if len(part) - start == 1:
            damage.append(str(error))
            return
        for half in np.array_split(np.arange(start, len(part)), 2):
            yield from _undamaged(part.take(half), with_hashes, damage)


def answer(questions: Questions, cache: Cache = False, reject: float = 0.0) -> Iterator[Prediction]:
    """The one route from a model and inputs to answers. It yields them a few at a time."""
    column, classes = questions.column, questions.column.task.classes
    if reject and not (isinstance(reject, float | int | np.floating) and 0 <= reject <= 1):
        raise UserError(f"reject must be a share from 0 to 1, such as 0.1, not {reject!r}.")
    if reject and not column.has_novelty:
        raise UserError(
            f"The task {column.name} keeps no examples, so it has no novelty to reject inputs by. "
            "Train it again with arch=KERNEL."
        )
    for names, array, lateral in _read(questions, cache):
        logits, novelty = column.with_novelty(array, lateral)
        probabilities = column.softmax(logits)
        labels = np.array(classes)[probabilities.argmax(axis=1)]
        if novelty is not None:
            novelty = novelty.astype(np.float64).round(6)  # In float32, 0.9 is not 1 - 0.1.
        if reject:
            labels = labels.astype(object)
            labels[novelty > round(1 - reject, 6)] = None
        yield Prediction(names, labels, probabilities, classes, novelty)


def _read(questions: Questions, cache: Cache) -> Iterator[tuple[list[str], np.ndarray, Lateral]]:
    """Yields the names of a few inputs at a time, with all that their column reads of them."""
    pretrained, keeps = among(questions.column.bases), len(questions) >= _FEWEST_CACHED
    # A pretrained base needs an example's hash to find it in the cache.
    for chunk in questions.chunks(with_hashes=bool(pretrained)):
        with opened_cache(cache, bool(pretrained), keeps) as stored:
            stored.fill(pretrained, chunk)  # This decodes each picture once for all of them.
            read = list(questions.column.reading(chunk, stored))
        for some, lateral in read:
            assert some.originals is not None
            yield some.originals.names, some.inputs, lateral


def _joined(answers: list[Prediction]) -> Prediction:
    novelties = [some.novelty for some in answers if some.novelty is not None]
    return Prediction(
        [name for some in answers for name in some.inputs],
        np.concatenate([some.labels for some in answers]),
        np.concatenate([some.probabilities for some in answers]),
        answers[0].classes,
        np.concatenate(novelties) if novelties else None,
    )


@functools.lru_cache  # Finding the machine's limit takes ten times as long as one answer.
def _room(memory_gb: float | None) -> int:
    return Resources(memory_gb=memory_gb).room_for_data
