"""Keeping, retiring and losing the tasks of a model. No task's answers ever change here."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from abstraction_jax.data.card import TaskCard, shares_training_examples
from abstraction_jax.models.base import Base, with_ancestors
from abstraction_jax.models.closed_form.kernel import KernelColumn
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.model import Model


def only(model: Model, task: str | None) -> Model:
    """Returns a model that answers one task. The layers which that task reads stay, unnamed."""
    position = model.position(task)
    others = set(range(len(model.columns))) - {position}
    return Model.of(_retired(model, others)[position])


def without(model: Model, task: str) -> tuple[Base, ...]:
    """Returns what the successor of a task builds on: all else, and all that this still reads."""
    columns = _retired(model, {model.position(task)})
    pretrained = [base for each in columns for base in each.bases if not isinstance(base, Column)]
    return with_ancestors([*pretrained, *(each for each in columns if not each.retired)])


def anonymous(model: Model) -> Model:
    """Returns a model whose closed forms keep only what their answers need of their examples."""
    return Model(tuple(c.anonymous() if isinstance(c, KernelColumn) else c for c in model.columns))


def succeeding(old: Column, new: Column, by_update: bool = True) -> Column:
    """Marks `new` as a later version of the task `old`.

    If it came `by_update`, it may replace `old` without `old`'s classes, since the user dropped
    any that it lacks.
    """
    earlier = dict.fromkeys([*old.supersedes, *new.supersedes, old.version])
    supersedes = tuple(version for version in earlier if version != new.version)
    updates = (*old.updates, old.version) if by_update else new.updates
    return dataclasses.replace(new, supersedes=supersedes, updates=updates)


def in_place_of(old: Model, new: Model) -> Model:
    """Returns `new` with a note of each task of `old` that it supersedes."""
    earlier = old.by_name
    return Model(
        tuple(
            succeeding(earlier[name], column, by_update=False) if name in earlier else column
            for name, column in zip(new.names, new.columns, strict=True)
        )
    )


def loss(old: Mapping[str, Column | TaskCard], new: Mapping[str, Column | TaskCard]) -> str:
    """Says what would be lost if the tasks `new` took the place of `old`, or nothing.

    A card stands for a task whose weights are not at hand, such as one that is being trained.
    """
    for name, task in old.items():
        if name not in new:
            return f"the task {name}, which the new model lacks"
        successor = new[name]
        if isinstance(task, Column) and isinstance(successor, Column):
            if task.version in successor.updates:
                continue
            is_earlier = successor.version in task.supersedes
            # Two updates of one version are rivals, since each lacks the other's examples.
            is_rival = not set(successor.updates).isdisjoint(task.supersedes)
            if (is_earlier or is_rival) and successor.version != task.version:
                return f"a newer version of the task {name} than the new model started from"
        before, after = (c.task if isinstance(c, Column) else c for c in (task, successor))
        if not shares_training_examples(before, after):
            return f"the task {name}, which the new model learned from other examples"
        kept = set(map(str, after.classes))
        if missing := [str(label) for label in before.classes if str(label) not in kept]:
            return f"the class {missing[0]!r} in the task {name}, which the new model lacks"
    return ""


def _retired(model: Model, positions: set[int]) -> list[Column]:
    changed: dict[str, Column] = {}
    for position, (column, name) in enumerate(zip(model.columns, model.names, strict=True)):
        # A second flowers stays flowers#2 when the first has gone.
        card = dataclasses.replace(column.task, name=name or column.name)
        bases = tuple(changed.get(base.id, base) for base in column.bases)
        kept = dataclasses.replace(column, task=card, bases=bases)
        is_retired = column.retired or position in positions
        changed[column.id] = _without_answers(kept) if is_retired else kept
    return list(changed.values())


def _without_answers(column: Column) -> Column:
    """Blanks a column's class names and output layer, which no other column reads."""
    if not column.layers:
        return dataclasses.replace(column, retired=True)
    output = {
        name: np.zeros_like(array[..., :2] if name == "bias" else array[..., :2, :])
        for name, array in column.params[LOGITS].items()
    }
    return dataclasses.replace(
        column,
        task=dataclasses.replace(column.task, classes=(0, 1)),
        params=column.params | {LOGITS: output},
        errors={},
        retired=True,
    )
