"""Turns the arguments of `train` into a task, bases and class weights, or says what is wrong."""

import dataclasses
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abstraction_jax import files
from abstraction_jax.data import cuts
from abstraction_jax.data.dataset import Dataset, Split, TaskCard
from abstraction_jax.data.labels import normal_name
from abstraction_jax.data.readers import reading
from abstraction_jax.data.user_data import UserData
from abstraction_jax.errors import UserError
from abstraction_jax.models import model_file
from abstraction_jax.models.model import Model
from abstraction_jax.models.pretrained import opening
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import READING, SIZES, Options, pick
from abstraction_jax.planning.tasks import StimulusTask, Task, UserTask
from abstraction_jax.settings import listed
from abstraction_jax.stimulus import generator


def bases_of(given: Any, examined: Sequence[opening.Summary]) -> list[Model | PretrainedNetwork]:
    """Takes models, model files and pretrained networks: one, a list, or names with commas."""
    found: list[Model | PretrainedNetwork] = []
    for each in given.split(",") if isinstance(given, str) else listed(given or ()):
        if isinstance(each, Model):
            found.append(each)
        elif not isinstance(each, str | os.PathLike):
            raise UserError(
                "bases must be models from train or load, model files, 'hf:NAME' or ONNX files, "
                f"not a {type(each).__name__}. For other networks, see Block."
            )
        elif opening.is_pretrained(each):
            found.append(opening.open_network(each, examined))
        else:
            found.append(model_file.load_checked(files.path_of(each)))
    return found


def task_of(
    x: Any, y: Any, valid: Any, name: str | None, options: Options, room: float
) -> tuple[Task, Dataset, list[str]]:
    """Returns a task with no test examples of its own drawing, and sentences on how it was read."""
    if not (valid is None or (isinstance(valid, tuple | list) and len(valid) == 2)):
        raise UserError("valid must be a pair of inputs and labels: valid=(x, y).")
    if not (name is None or isinstance(name, str)):
        raise UserError(f"name must be text, not {name!r}.")
    cut, source = cuts.Cut("task"), "x"
    if isinstance(x, str | os.PathLike):
        path, cut = cuts.parse(os.fspath(x))
        if x in generator.TASKS or not path.exists():
            task = Catalog().task(os.fspath(x), options)  # It refuses what is no task either.
            assert isinstance(task, StimulusTask)
            if y is not None or valid is not None:
                raise UserError(f"{task.name} is generated with its labels. Leave out y and valid.")
            return task, _generated(task, name), []
        x, source = f"{path}:label={cut.label}" if cut.label else path, str(path)

    collection = reading.for_training(x, y, (valid[0], valid[1]) if valid else None, room)
    decoded = UserData.decode(source, collection, **pick(options, READING), room=room)
    cut = dataclasses.replace(cut, name=normal_name(name or cut.name))
    sizes = {n.removesuffix("_size"): size for n, size in pick(options, SIZES).items()}
    data = decoded.task(cut, sizes, options.get("data_seed", 0), with_test=False)
    return UserTask.of(data, options.get("data_seed", 0)), data, decoded.describe()


def class_weights(given: Any, card: TaskCard, labels: np.ndarray) -> np.ndarray | None:
    """Takes None, "balanced", or weights by class, where a class that is not named has 1."""
    if given is None:
        return None
    if isinstance(given, str) and given == "balanced":
        return 1 / np.bincount(labels, minlength=len(card.classes)).clip(1)
    if not isinstance(given, Mapping):
        raise UserError(f"class_weight must be 'balanced' or a dict by class, not {given!r}.")
    names, weights = [str(label) for label in card.classes], np.ones(len(card.classes))
    for label, weight in given.items():
        if (name := normal_name(str(label))) not in names:
            raise UserError(f"class_weight has {label!r}, which is not among the classes.")
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf):
            raise UserError(f"class_weight of {label!r} must be 0 or more, not {weight!r}.")
        weights[names.index(name)] = weight
    if not weights.any():
        raise UserError("class_weight is 0 for every class.")
    return weights


def _generated(task: StimulusTask, name: str | None) -> Dataset:
    def split(which: str) -> Split:
        made = generator.generate(task.name, getattr(task.sizes, which), which, task.style)
        return Split(made.images[..., None], made.labels)

    card, valid = (
        dataclasses.replace(task.card, name=normal_name(name or task.name)),
        split("valid"),
    )
    return Dataset(card, split("train"), valid, valid.take(slice(0)))
