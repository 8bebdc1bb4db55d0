"""Updates a closed form, by fitting it again to the examples that it has kept and the new ones."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from abstraction_jax.data import class_weights, groups, kinds, labels
from abstraction_jax.data.card import seen_by
from abstraction_jax.data.dataset import Split
from abstraction_jax.data.labels import Label
from abstraction_jax.data.originals import Originals
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.models import editing
from abstraction_jax.models.closed_form.examples import Sketched
from abstraction_jax.models.closed_form.kernel import KernelColumn, knows_its_examples
from abstraction_jax.models.column import Column
from abstraction_jax.store.pretrained import PretrainedStore
from abstraction_jax.training.closed_form.column import examples_of, fitted

_INSTEAD = "Train it again on all its examples, with --bases=MODEL --replace=TASK (replace=)."


def with_examples(column: Column, purpose: str) -> KernelColumn:
    """Refuses a column that does not know its training examples."""
    if knows_its_examples(column):
        return column
    if isinstance(column, KernelColumn):
        cause = "was exported, or learned from stimuli"
    elif column.arch.is_closed_form:
        cause = "is a probe, or was stored by an earlier release"
    else:
        cause = "was trained by epochs"
    raise UserError(
        f"The task {column.name} {cause}, so it keeps no examples and cannot be {purpose}. "
        f"{_INSTEAD}"
    )


def updatable(column: Column) -> KernelColumn:
    column = with_examples(column, "updated")
    if (learned := int(column.solution.learned)) > (kept := column.solution.examples.size):
        raise UserError(
            f"The task {column.name} keeps only {kept:,} of its {learned:,} examples, so it cannot "
            f"be updated. {_INSTEAD}"
        )
    return column


class Change(NamedTuple):
    """What an update is to do, checked before any base has to run."""

    stays: np.ndarray  # For each old example, whether its class is not dropped.
    labels: np.ndarray  # Of the old examples and then the new ones, as the user names them.
    named_groups: np.ndarray  # Of the new examples.

    @classmethod
    def of(
        cls, column: KernelColumn, new: np.ndarray, named: np.ndarray, drop: Sequence[Label]
    ) -> "Change":
        card, known = column.task, [str(each) for each in column.task.classes]
        dropped = labels.checked("drop", np.array(drop)).astype(str).tolist() if drop else []
        for name in dropped:
            if name not in known:
                raise UserError(f"{card.name} has no class {name!r}.{suggestion(name, known)}")
            if name in new.astype(str):
                raise UserError(f"The class {name!r} is to be dropped, but has new examples too.")
        old = np.array(card.classes)[column.solution.examples.labels]
        if old.dtype.kind == "i" and all(map(str.isdecimal, new.astype(str))):
            new = new.astype(int)  # Folders have names, even where the classes are numbers.
        stays, both = ~np.isin(old.astype(str), dropped), np.concatenate([old, new])
        _numbered(card.name, np.delete(both, np.flatnonzero(~stays)))
        return cls(stays, both, named)


def updated(
    column: KernelColumn, change: Change, chunks: Iterable[Split], stored: PretrainedStore
) -> Column:
    card, old, parts = column.task, column.solution.examples, []
    for chunk in chunks:
        stored.fill(column.bases, chunk)
        parts.append(examples_of(column, chunk, stored))
    examples = old.joined(*parts)
    named, new_hashes = examples.notes["named_groups"], examples.hashes[old.size :]
    named[old.size :] = change.named_groups
    stays = np.append(change.stays, np.ones(len(new_hashes), bool))
    if kinds.of(card).has_copies(card):
        # An example that is given again replaces the old one, and by default stays in its group.
        stays[: old.size] &= ~np.isin(old.hashes, new_hashes)
        group_of = dict(zip(old.hashes.tolist(), named[: old.size].tolist(), strict=True))
        for row in old.size + np.flatnonzero(change.named_groups == 0):
            named[row] = group_of.get(int(examples.hashes[row]), 0)

    classes, numbers = _numbered(card.name, change.labels[stays])
    examples = examples.take(stays)._replace(labels=numbers)
    seen = np.unique(examples.hashes).tobytes()
    card = dataclasses.replace(card, classes=classes, seen=seen, held_out=None, overlap=0)
    column_to_fit = dataclasses.replace(column, task=card)
    class_weight = class_weights.among(str(column.params["class_weight"]), classes)
    new, _, _ = fitted(column_to_fit, _regrouped(column_to_fit, examples), class_weight)
    return editing.succeeding(column, new)


def _numbered(task: str, given: np.ndarray) -> tuple[tuple[Label, ...], np.ndarray]:
    classes, numbers = labels.number_classes(given)
    if len(classes) < 2:
        raise UserError(f"That would leave {task} with fewer than two classes.")
    labels.require_distinct(task, classes)
    labels.require_learnable(task, classes, numbers)
    return classes, numbers


def _regrouped(column: KernelColumn, examples: Sketched) -> Sketched:
    """Finds the groups anew, since a new example may be a near copy of an old one."""
    card, hashes = column.task, examples.hashes
    signatures, named = examples.notes["signatures"], examples.notes["named_groups"]
    found = groups.find(card, hashes, signatures, examples.labels, named)
    originals = Originals((), np.arange(examples.size), hashes, signatures, named, found)
    learned = seen_by(base.task for base in column.bases if isinstance(base, Column))
    return examples._replace(groups=found, is_new=~originals.among(card, learned))
