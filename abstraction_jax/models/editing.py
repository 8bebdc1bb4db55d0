"""Keeping, retiring and losing the tasks of a model. No column's weights ever change here."""

import dataclasses
from collections.abc import Mapping

from abstraction_jax.data.card import TaskCard, shares_training_examples
from abstraction_jax.models.base import Base, with_ancestors
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import Model


def only(model: Model, task: str | None) -> Model:
    """Returns a model that answers one task. The columns which that task reads stay, unnamed."""
    position = model.position(task)
    others = set(range(len(model.columns))) - {position}
    return Model.of(_retired(model, others)[position])


def without(model: Model, task: str) -> tuple[Base, ...]:
    """Returns what the successor of a task builds on: all else, and all that this still reads."""
    columns = _retired(model, {model.position(task)})
    pretrained = [base for each in columns for base in each.bases if not isinstance(base, Column)]
    return with_ancestors([*pretrained, *(each for each in columns if not each.retired)])


def lost_tasks(old: Mapping[str, TaskCard], new: Mapping[str, TaskCard]) -> list[str]:
    """A task is kept if its name stays, for a task that learned from some of the same examples."""
    return [
        name
        for name, card in old.items()
        if name not in new or not shares_training_examples(card, new[name])
    ]


def _retired(model: Model, positions: set[int]) -> list[Column]:
    changed: dict[str, Column] = {}
    for position, (column, name) in enumerate(zip(model.columns, model.names, strict=True)):
        changed[column.id] = dataclasses.replace(
            column,
            # A second flowers stays flowers#2 when the first has gone.
            task=dataclasses.replace(column.task, name=name or column.name),
            bases=tuple(changed.get(base.id, base) for base in column.bases),
            retired=column.retired or position in positions,
        )
    return list(changed.values())
