"""Saving, loading and using a trained model."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from abstraction_jax.data import preparing, user_data
from abstraction_jax.data.dataset import Label
from abstraction_jax.data.examples import UNSPLIT, Collection, Examples
from abstraction_jax.data.readers import reading
from abstraction_jax.errors import UserError
from abstraction_jax.files import Location
from abstraction_jax.models import model_file
from abstraction_jax.models.model import Model
from abstraction_jax.planning.options import parse_all
from abstraction_jax.report.statistics import wilson_interval


class Prediction(NamedTuple):
    inputs: list[str]  # A row number or file name for each input.
    labels: np.ndarray  # The classes as they were named in training.
    probabilities: np.ndarray  # (inputs, classes)
    classes: tuple[Label, ...]


class Evaluation(NamedTuple):
    error: float  # In percent, like the next two.
    interval: tuple[float, float]
    majority_error: float
    confusion: np.ndarray  # [true class, predicted class]
    classes: tuple[Label, ...]
    scored: str  # Which of the examples were used.


def save(model: Model, path: Location) -> None:
    """Writes a model to one file, which is all that `load` needs."""
    model_file.save(model, Path(path).expanduser())


def load(path: Location) -> Model:
    """Reads a model file, and refuses one that is damaged or of a newer format."""
    return model_file.load(Path(path).expanduser())


def predict(
    model: Model,
    inputs: ArrayLike | Location,
    task: str | None = None,
    pixel_max: float | None = None,
) -> Prediction:
    """Classifies an array, or an array file, an image or a folder of images.

    Inputs are given as they were for training. The task's own scaling, rotation and permutation are
    applied here. `task` is one of `model.tasks`, by default the newest.
    """
    position = model.position(task)
    card = model.columns[position].task
    names, logits = [], []
    for split, part in _collection(inputs, None, pixel_max, labelled=False).items():
        prepared = preparing.transform(card, preparing.decode_for(card, part, pixel_max))
        logits.append(model.logits(prepared, position))
        if isinstance(part.inputs, list):
            root = Path(part.source)
            names += [p.name if p == root else p.relative_to(root).as_posix() for p in part.inputs]
        else:
            prefix = "" if split == UNSPLIT else f"{split}/"
            names += [f"{prefix}{row}" for row in range(len(part.inputs))]
    probabilities = scipy.special.softmax(np.concatenate(logits).astype(np.float64), axis=1)
    labels = np.array(card.classes)[probabilities.argmax(axis=1)]
    return Prediction(names, labels, probabilities, card.classes)


def evaluate(
    model: Model,
    inputs: ArrayLike | Location,
    labels: ArrayLike | None = None,
    task: str | None = None,
    pixel_max: float | None = None,
) -> Evaluation:
    """Scores a task on arrays, or on a labelled file or folder.

    Data with a test split is scored on that. The very data that a command trained the task on is
    scored on the test examples that it held out. Any other data is scored whole.
    """
    position = model.position(task)
    card = model.columns[position].task
    collection = _collection(inputs, labels, pixel_max, labelled=True)
    examples, scored = user_data.examples_to_score(card, collection, pixel_max)
    confusion = np.zeros((len(card.classes),) * 2, np.int64)
    answers = model.logits(examples.inputs, position).argmax(axis=1)
    np.add.at(confusion, (examples.labels, answers), 1)
    count = len(answers)
    error = 100 * (count - int(confusion.trace())) / count
    majority = 100 * (count - int(confusion.sum(axis=1).max())) / count
    return Evaluation(
        error, wilson_interval(error, count), majority, confusion, card.classes, scored
    )


def _collection(
    inputs: ArrayLike | Location, labels: ArrayLike | None, pixel_max: float | None, labelled: bool
) -> Collection:
    parse_all({"pixel_max": pixel_max})
    if isinstance(inputs, str | os.PathLike):
        return reading.read(Path(inputs).expanduser(), labelled)
    if labelled and labels is None:
        raise UserError("To evaluate on an array, give its labels too.")
    return {UNSPLIT: Examples.of_arrays("the array", inputs, labels)}
