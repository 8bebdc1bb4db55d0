"""Saving, loading, inspecting and exporting a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from abstraction_jax import files
from abstraction_jax.data import kinds
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.labels import Label
from abstraction_jax.errors import UserError
from abstraction_jax.files import Location
from abstraction_jax.models import editing, model_file
from abstraction_jax.models.closed_form.kernel import knows_its_examples
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import Model, require_model
from abstraction_jax.models.pretrained import libraries
from abstraction_jax.models.stated_error import NO_ESTIMATE
from abstraction_jax.variants.code import Code
from abstraction_jax.variants.registry import MissingCodeError


class TaskSummary(NamedTuple):
    name: str | None  # None for a column that is only there because others read it.
    classes: tuple[Label, ...]
    inputs: str
    features: tuple[str, ...]  # The names of the inputs' columns, if they had names.
    network: str
    bases: tuple[str, ...]
    parameters: int
    errors: Mapping[str, float]  # In percent, by what they were measured on. The headline is first.
    interval: tuple[float, float] | None  # The headline's, at 95%.
    headline: str  # That error in words, with what it rests on.


def save(model: Model, path: Location, overwrite: bool = False) -> None:
    """Writes a model to one file. Without `overwrite`, it refuses to lose a file or a task.

    >>> aj.save(model, "model.npz")
    >>> aj.save(aj.train(x, y, name="other", arch="NN-8", max_epochs=1), "model.npz")
    Traceback (most recent call last):
    abstraction_jax.files.OverwriteError: model.npz has the task blobs, which the new ...
    """
    require_model(model)
    old = require_nothing_lost(files.path_of(path), model.by_name, overwrite)
    model_file.save(editing.in_place_of(old, model), files.path_of(path))


def load(path: Location, code: Location | Sequence[Location] = ()) -> Model:
    """Reads a model file, and refuses one that is damaged or of a newer format.

    A model with a user's kind of column or wiring needs `code`: the Python files that define it.
    Any hub model that it names is fetched, unless it is in the cache, and checked.

    >>> aj.save(model, "model.npz")
    >>> aj.load("model.npz").tasks
    ['blobs']
    """
    Code(code)
    return model_file.load_checked(files.path_of(path))


def inspect(model: Model) -> list[TaskSummary]:
    """Describes each column of a model, oldest first.

    >>> (task,) = aj.inspect(model)
    >>> task.name, task.classes, list(task.errors)
    ('blobs', (0, 1), ['validation'])
    """
    require_model(model)
    names = dict(zip(model.ids, model.names, strict=True))

    def summary(column: Column) -> TaskSummary:
        card = column.task
        has_no_estimate = bool(card.seen or card.mark) and not (column.errors or column.retired)
        bases = (names.get(base.id, base.name) or f"unnamed {base.name}" for base in column.bases)
        return TaskSummary(
            names[column.id],
            card.classes,
            kinds.of(card).describe(card),
            card.columns,
            str(column.arch),
            tuple(bases),
            column.footprint.parameters,
            dict(column.errors),
            column.stated.interval if column.stated else None,
            str(column.stated or (NO_ESTIMATE if has_no_estimate else "")),
        )

    return [summary(column) for column in model.columns]


def export(model: Model, path: Location, task: str | None = None, overwrite: bool = False) -> None:
    """Writes a model, or one `task` with what it needs, as an `.npz` model file or as `.onnx`.

    Either file holds its pretrained bases, and so works offline. It holds no names or hashes
    of a closed form's examples, so such a task can no longer be updated or reviewed.

    >>> both = aj.train(x, 1 - y, name="flipped", bases=model)
    >>> aj.export(both, "flipped.npz", task="flipped")
    >>> aj.load("flipped.npz").tasks
    ['flipped']
    """
    require_model(model)
    kept, out = model if task is None else editing.only(model, task), files.path_of(path)
    if out.suffix.lower() == ".npz":
        # Exporting changes a closed form's version, so only its card can be compared.
        tasks = {n: c.task if knows_its_examples(c) else c for n, c in kept.by_name.items()}
        if any(map(knows_its_examples, require_nothing_lost(out, tasks, overwrite).columns)):
            raise files.OverwriteError(f"{out} has a task that can be updated, unlike an export.")
        model_file.save(editing.anonymous(kept), out, whole=True)
    elif out.suffix.lower() == ".onnx":
        libraries.require("onnx", "Exporting to ONNX", ("jax2onnx", "onnxscript"))
        from abstraction_jax.api import onnx_files

        onnx_files.write(kept, out, overwrite)
    else:
        raise UserError(f"{out} must end in .npz or .onnx, which says what to export.")


def require_nothing_lost(
    path: Path, tasks: Mapping[str, Column | TaskCard], overwrite: bool
) -> Model:
    """Refuses to write `tasks` where that would lose work. Returns the model that they replace."""
    if not files.would_replace(path, overwrite):
        return Model()
    if not model_file.is_model(path):
        raise files.OverwriteError(f"{path} exists and is not a model file.")
    try:
        old = model_file.load(path)
        old_tasks: Mapping[str, Column | TaskCard] = old.by_name
    except MissingCodeError:  # The user has edited that code, and trains the same task again.
        old, old_tasks = Model(), model_file.cards(path)
    except UserError as error:
        raise files.OverwriteError(str(error)) from error
    if loss := editing.loss(old_tasks, tasks):
        raise files.OverwriteError(f"{path} has {loss}.")
    return old
