"""Measures a finished network, on its own task and on its bases' tasks, and stores the result."""

import dataclasses
from collections.abc import Iterator

import msgspec
import numpy as np

from abstraction_jax.data.dataset import SPLITS, Split
from abstraction_jax.digests import digest
from abstraction_jax.execution import devices
from abstraction_jax.learning import scoring
from abstraction_jax.learning.stored import StoredLesson
from abstraction_jax.models.base import EXAMPLES_AT_ONCE, Base, Stored, in_chunks, nothing_stored
from abstraction_jax.models.column import LOGITS
from abstraction_jax.models.model import Model, numbered
from abstraction_jax.models.network import kernels
from abstraction_jax.models.stated_error import independent_count
from abstraction_jax.models.trained import TrainedColumn
from abstraction_jax.planning import controls, costs, defaults
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.tasks import PAPER_SIZES, StimulusTask, UserTask
from abstraction_jax.store import pictures as stored_pictures
from abstraction_jax.store.records import Description, Inside, OldTask, Result
from abstraction_jax.training import diagnostics, pictures
from abstraction_jax.training.ablation import Ablation
from abstraction_jax.training.fit import Fitted


def record(lesson: StoredLesson, run: Run, fitted: Fitted, first_gradient: list[float]) -> None:
    store, data, history = lesson.store, lesson.data, fitted.history
    column, settled = fitted.model.columns[-1], lesson.run.changed(repetition=run.repetition)
    settled = settled.changed(task=dataclasses.replace(run.task, sizes=settled.sizes), sample=0)
    if fitted.start:
        start = next(planned for base, planned in lesson.bases.items() if base.id == fitted.start)
        settled = settled.changed(arch=column.arch, start=start)
    arrays = scoring.answers(fitted, data, lesson.stored)
    correct, counts = arrays["correct"], np.bincount(arrays["truth"], minlength=1)
    model = fitted.model
    if len(data.test):
        model = Model((*model.columns[:-1], column.with_error("test", ~correct, arrays["groups"])))
    store.write_model(run, model)
    model = store.model(run)  # Forgetting is measured on what the file really holds.
    is_first = not (run.repetition or run.is_trial or history.diverged)
    result = Result(
        description=msgspec.convert(run.describe(), Description),
        settled=msgspec.convert(settled.describe(), Description),
        search_rates=run.search_rates,
        condition=run.condition,
        method=run.method,
        bases=numbered(sorted(base.outline.name for base in settled.suited)),
        start=settled.start.outline.name if settled.start else "",
        base_settings=_base_settings(run),
        trainable_params=column.footprint.parameters if lesson.method.trains else 0,
        operations=(costs.operations(settled) if history.train_loss else costs.NO_WORK)._asdict(),
        history=history,
        seconds=fitted.seconds,
        test_wrong=int((~correct).sum()),
        majority_wrong=int(len(correct) - counts.max()),
        independent=independent_count(arrays["groups"]),
        left_out=0 if len(data.test) else len(correct),
        balanced_error=scoring.balanced_error(arrays["truth"], correct),
        answered=[base.id for base in lesson.answered],
        old_tasks=[] if run.is_trial else list(_old_tasks(lesson, model)),
        ablation={base: dict(rises) for base, rises in fitted.rises.items()},
        digests=lesson.digests,
        data=digest([lesson.digests[name] for name in SPLITS]),
        environment=devices.environment(),
    )
    if isinstance(column, TrainedColumn):
        if not (history.diverged or run.pretrained):
            result = msgspec.structs.replace(result, inside=_inside(lesson, column, first_gradient))
        if is_first and lesson.method is controls.BLOCK:
            rises = Ablation(column, data.valid, lesson.stored).rises()
            result = msgspec.structs.replace(result, ablation=rises)
        if is_first and not run.control:
            stored_pictures.write(store, run.id, _pictures(lesson, column))
    store.write_result(run, result, arrays)


def gradient(lesson: StoredLesson, model: Model) -> list[float]:
    column = model.columns[-1]
    assert isinstance(column, TrainedColumn)
    return diagnostics.measure(column, _sample(lesson), lesson.stored).gradient


def _sample(lesson: StoredLesson) -> Split:
    return lesson.data.train.take(slice(EXAMPLES_AT_ONCE))


def _pictures(lesson: StoredLesson, column: TrainedColumn) -> pictures.LearnedPictures:
    # Bases that were trained here store their own pictures, so only saved bases are drawn.
    saved = (base for base, planned in lesson.bases.items() if not isinstance(planned, Run))
    layers = filter(None, map(pictures.first_layer, (*saved, column)))
    # A small validation set would leave few images to choose from.
    train, valid = lesson.data.train, lesson.data.valid
    examples = valid if len(valid) >= EXAMPLES_AT_ONCE else train
    reused = pictures.reused_units(column, examples, lesson.stored)
    return pictures.LearnedPictures(list(layers), reused)


def _old_tasks(lesson: StoredLesson, model: Model) -> Iterator[OldTask]:
    answered, start = lesson.answered, lesson.run.start
    known = answered.index(start) + 1 if start in answered else len(answered)
    for position, base in enumerate(answered):
        if isinstance(base, Run):
            test = lesson.datasets.split(base.task, "test")
            old, new = lesson.base(base), model.columns[position]
            if not len(test):  # A column that is unchanged has the same left-out answers.
                assert new.id == old.id
                if stated := list(new.errors.values()):
                    yield OldTask(base.id, base.task.name, stated[0], stated[0])
                continue
            before = _error(old, test, lesson.stored)
            # No block reads a column that has changed, so its activations are not worth storing.
            after = _error(new, test, lesson.stored if new.id == old.id else nothing_stored)
            yield OldTask(base.id, base.task.name, before, after, relearned=position >= known)


def _error(base: Base, examples: Split, stored: Stored) -> float:
    chunks = in_chunks([base], examples, stored)
    wrong = (found[base.id][LOGITS].argmax(axis=1) != chunk.labels for chunk, found in chunks)
    return 100 * sum(int(each.sum()) for each in wrong) / len(examples)


def _inside(lesson: StoredLesson, column: TrainedColumn, first_gradient: list[float]) -> Inside:
    sample = _sample(lesson)
    train, valid, far = (
        diagnostics.measure(column, examples, lesson.stored)
        for examples in (sample, lesson.data.valid, diagnostics.far_from(sample))
    )
    weights = np.concatenate([np.ravel(kernel) for kernel in kernels(column.params).values()])
    zeros = 100 * float(np.mean(weights == 0))
    return Inside(
        train.dead, first_gradient, train.gradient, valid.confidence, far.confidence, zeros
    )


def _base_settings(run: Run) -> str:
    """Says how the bases differ from those that naming their tasks gives by default."""
    found = {"paired_bases"} if run.paired else set()
    for base in run.bases:
        if not isinstance(base, Run):
            found.add(f"{'saved' if base.outline.arch else 'pretrained'}={base.id[:8]}")
            continue
        usual = {"arch": defaults.PAPER_BASE, **vars(defaults.recipe_for(base.task, base.arch, {}))}
        # A base that treats its sparsity term as the block does is not worth a mention.
        if run.recipe.sparsity and run.head.takes_epochs:
            usual["average_sparsity"] = run.recipe.average_sparsity
        usual["average_sparsity"] &= base.recipe.sparsity > 0
        actual = {"arch": str(base.arch), **dict(base.arch.settings), **vars(base.recipe)}
        if isinstance(base.task, StimulusTask):
            usual |= {f"{name}_size": size for name, size in PAPER_SIZES._asdict().items()}
            actual |= {f"{name}_size": size for name, size in base.task.sizes._asdict().items()}
        elif not isinstance(run.task, UserTask):  # A file may be named after one of the six tasks.
            found.add(f"base_data={base.task.content[:8]}")
        found |= {f"base_{n}={value}" for n, value in actual.items() if value != usual.get(n)}
    return " ".join(sorted(found))
