"""Changing what a closed form has learned, and finding the labels that may need changing."""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from abstraction_jax import jax_state
from abstraction_jax.api.inference import Questions
from abstraction_jax.data import groups as grouping
from abstraction_jax.data import kinds, user_data
from abstraction_jax.data.dataset import Split
from abstraction_jax.data.labels import Label
from abstraction_jax.data.readers import reading
from abstraction_jax.errors import UserError
from abstraction_jax.learning import updates
from abstraction_jax.models.model import Model, require_model
from abstraction_jax.store.pretrained import Cache, opened_cache
from abstraction_jax.training.closed_form import assessment, folds

_LOG = logging.getLogger("abstraction_jax")


class Doubt(NamedTuple):
    input: str  # A row number or file name, as `predict` would give it.
    label: Label
    suggested: Label  # The answer of a fit that left the example out.
    doubt: float  # From 0 to 1. Above a half, the suggested label is not the given one.


@jax_state.usable()
def update(
    model: Model,
    x: Any = None,
    y: Any = None,
    *,
    task: str | None = None,
    drop: Iterable[Label] | Label = (),
    groups: Any = None,
    pixel_max: float | None = None,
    memory_gb: float | None = None,
    cache: Cache = True,
) -> Model:
    """Returns a model whose task is as if it had been trained on its old examples and these.

    Args:
        model: its task must be a closed form that has kept all its examples.
        x: more examples, of old or new classes, with `y` and `groups` as for `train`. An image,
            text or clip that the task already has gets the label that is given now.
        task: one of `model.tasks`, by default the newest. The others answer as before.
        drop: classes to remove, with all their examples.
        pixel_max: as for `predict`, and so are `memory_gb` and `cache`.

    >>> first = aj.train(x, y, arch="KERNEL")
    >>> aj.inspect(aj.update(first, x[:5] + 9, [2] * 5, drop=[0]))[0].classes
    (1, 2)
    """
    require_model(model)
    position = model.position(task)
    column = updates.updatable(model.columns[position])
    dropped = list(drop) if isinstance(drop, Iterable) and not isinstance(drop, str) else [drop]
    if x is None and not dropped:
        raise UserError("An update needs examples to add, or classes to drop.")

    parts = {}
    if x is not None:
        parts = Questions.of(model, x, task, pixel_max, memory_gb, y, labelled=True).parts
        parts.pop("test", None)
        if not parts:
            raise UserError("The examples are all in a test split, which is never learned from.")
    given = reading.with_groups({name: part.examples for name, part in parts.items()}, groups)
    labels = user_data.labels_of(given) if given else np.array([], int)
    named = [name for each in given.values() for name in grouping.named_in(each)]
    change = updates.Change.of(column, labels, np.array(named, np.uint64), dropped)

    chunks: Iterable[Split] = Questions(column, parts).chunks(True, "Reading")
    if not column.task.shape:  # Without arrays they are small, so damage is found before bases run.
        chunks = list(chunks)
    with opened_cache(cache, is_needed=bool(parts and column.bases)) as stored:
        new = updates.updated(column, change, chunks, stored)
    return Model((*model.columns[:position], new, *model.columns[position + 1 :]))


def review(model: Model, task: str | None = None) -> list[Doubt]:
    """Lists the examples that a closed form has kept, with the most doubtful label first.

    It also logs a warning for each example that was given with two labels.

    >>> aj.review(aj.train(x, [1 - y[0], *y[1:]], arch="KERNEL"))[0].input
    '0'
    """
    require_model(model)
    column = updates.with_examples(model.columns[model.position(task)], "reviewed")
    card, examples, left_out = column.task, column.solution.examples, column.solution.left_out
    doubts = [
        Doubt(str(name), card.classes[label], card.classes[answer], float(doubt))
        for name, label, answer, doubt in zip(
            examples.notes["names"], examples.labels, left_out.answers, left_out.doubts, strict=True
        )
    ]
    is_distinctive = kinds.of(card).distinctive(card, examples.notes["signatures"])
    for copies in folds.rows_by_value(examples.hashes):
        if is_distinctive[copies[0]] and len(set(examples.labels[copies])) > 1:
            both = " and ".join(f"{doubts[row].input} ({doubts[row].label})" for row in copies)
            _LOG.warning("One example has two labels: %s.", both)
    return [doubts[row] for row in assessment.by_doubt(column.solution)]
