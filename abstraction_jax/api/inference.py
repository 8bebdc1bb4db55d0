"""Using a trained model."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax import progress
from abstraction_jax.data.dataset import Split, TaskCard
from abstraction_jax.data.examples import Collection, require_room
from abstraction_jax.data.labels import Label
from abstraction_jax.data.preparing import Checked
from abstraction_jax.data.readers import reading
from abstraction_jax.data.readers.decoding import EXAMPLES_IN_A_CHUNK
from abstraction_jax.execution.resources import Resources
from abstraction_jax.models.model import Column, Model, require_model
from abstraction_jax.models.pretrained.network import among
from abstraction_jax.planning.options import parse_all
from abstraction_jax.store.pretrained import Cache, opened_cache


class Prediction(NamedTuple):
    inputs: list[str]  # A row number or file name for each input.
    labels: np.ndarray  # The classes as they were named in training.
    probabilities: np.ndarray  # (inputs, classes)
    classes: tuple[Label, ...]


def predict(
    model: Model,
    inputs: Any,
    task: str | None = None,
    pixel_max: float | None = None,
    memory_gb: float | None = None,
    cache: Cache = True,
) -> Prediction:
    """Classifies inputs that are given as they were for training.

    Args:
        model: from `train` or `load`.
        inputs: an array, a data frame, a list of paths or PIL images, or a file or folder.
        task: one of `model.tasks`, by default the newest. Its own scaling, rotation and
            permutation are applied here.
        pixel_max: the value of white, for an array that is scaled otherwise than in training.
        memory_gb: the memory budget. By default, half of the machine's.
        cache: where pretrained bases' activations are kept, as for `train`.

    >>> answers = aj.predict(model, x[:3])
    >>> answers.probabilities.shape, answers.classes
    ((3, 2), (0, 1))
    """
    require_model(model)
    column, room = model.columns[model.position(task)], _room(memory_gb)
    classes = column.task.classes
    parts = check(column.task, collect(column.task, inputs, None, False, room), pixel_max)
    shape = (sum(len(part.examples) for part in parts), len(classes))
    require_room("The table of probabilities", 8 * shape[0] * shape[1], room)
    names: list[str] = []
    shares = np.empty(shape)
    for some in predictions(column, parts, cache):
        shares[len(names) : len(names) + len(some.inputs)] = some.probabilities
        names += some.inputs
    return Prediction(names, np.array(classes)[shares.argmax(axis=1)], shares, classes)


def predictions(
    column: Column, parts: Sequence[Checked], cache: Cache = False
) -> Iterator[Prediction]:
    """Yields the answers for a few inputs at a time."""
    classes = np.array(column.task.classes)
    # Only pretrained bases need to recognise an example, to find it in the cache.
    for chunk in chunks(parts, with_contents=bool(among(column.bases))):
        assert chunk.originals is not None
        shares = probabilities(column, chunk, cache)
        labels = classes[shares.argmax(axis=1)]
        yield Prediction(chunk.originals.names, labels, shares, column.task.classes)


def probabilities(column: Column, examples: Split, cache: Cache) -> np.ndarray:
    """Runs each base once, and decodes each picture once for all of them."""
    if not among(column.bases):
        return column.probabilities(examples)
    with opened_cache(cache) as stored:
        stored.fill(column.bases, examples)
        return column.probabilities(examples, stored)


def collect(card: TaskCard, inputs: Any, labels: Any, labelled: bool, room: float) -> Collection:
    return reading.collect("the inputs", inputs, labels, labelled, card.columns, card.label, room)


def check(card: TaskCard, collection: Collection, pixel_max: float | None) -> list[Checked]:
    """Refuses, before any long work, inputs that the task cannot take."""
    parse_all({"pixel_max": pixel_max})
    return [Checked.of(card, part, pixel_max) for part in collection.values()]


def chunks(parts: Sequence[Checked], with_contents: bool = True) -> Iterator[Split]:
    found = (chunk for part in parts for chunk in part.chunks(with_contents))
    if (count := sum(len(part.examples) for part in parts)) <= EXAMPLES_IN_A_CHUNK:
        yield from found
        return
    with progress.bar("Predicting", count) as bar:
        for chunk in found:
            yield chunk
            bar.update(len(chunk))


@functools.lru_cache  # Finding the machine's limit takes ten times as long as one answer.
def _room(memory_gb: float | None) -> int:
    return Resources(memory_gb=memory_gb).room_for_data
