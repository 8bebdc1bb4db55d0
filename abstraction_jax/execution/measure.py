"""Measures a finished network, on its own task and on its bases' tasks, and stores the result."""

import dataclasses
from collections.abc import Iterator

import msgspec
import numpy as np

from abstraction_jax.data.dataset import SPLITS, Split
from abstraction_jax.data.skew import is_skewed
from abstraction_jax.digests import digest
from abstraction_jax.execution import devices
from abstraction_jax.execution.prepare import Prepared
from abstraction_jax.models.base import EXAMPLES_AT_ONCE, Stored, in_chunks, nothing_stored
from abstraction_jax.models.model import LOGITS, Column, Model, numbered
from abstraction_jax.models.network import kernels
from abstraction_jax.planning import controls, costs, defaults
from abstraction_jax.planning.runs import Run
from abstraction_jax.planning.tasks import PAPER_SIZES, StimulusTask, UserTask
from abstraction_jax.store import pictures as stored_pictures
from abstraction_jax.store.records import Description, Inside, OldTask, Result
from abstraction_jax.training import diagnostics, pictures
from abstraction_jax.training.ablation import Ablation
from abstraction_jax.training.fit import Fitted

_SAMPLES = 12


def record(prepared: Prepared, run: Run, fitted: Fitted, first_gradient: list[float]) -> None:
    store, data, history = prepared.store, prepared.data, fitted.history
    column, settled = fitted.model.columns[-1], prepared.run.changed(repetition=run.repetition)
    settled = settled.changed(task=dataclasses.replace(run.task, sizes=settled.sizes), sample=0)
    if fitted.start:
        start = next(planned for base, planned in prepared.bases.items() if base.id == fitted.start)
        settled = settled.changed(arch=column.arch, start=start)
    shares = np.nan_to_num(column.probabilities(data.test, prepared.stored))
    answers, is_trained = shares.argmax(axis=1), prepared.method.trains
    correct = answers == data.test.labels
    store.write_model(run, fitted.model.with_error("test", 100 * float(np.mean(~correct))))
    model = store.model(run)  # Forgetting is measured on what the file really holds.
    counts = np.bincount(data.test.labels)
    recalls = np.bincount(data.test.labels, correct)[counts > 0] / counts[counts > 0]
    is_first = not (run.repetition or run.is_trial or history.diverged)
    is_ranked = prepared.method is controls.BLOCK and is_first
    has_inside = not (history.diverged or column.arch.is_closed_form or run.pretrained)
    result = Result(
        description=msgspec.convert(run.describe(), Description),
        settled=msgspec.convert(settled.describe(), Description),
        search_rates=run.search_rates,
        condition=run.condition,
        method=run.method,
        bases=numbered(sorted(base.outline.name for base in settled.bases)),
        start=settled.start.outline.name if settled.start else "",
        base_settings=_base_settings(run),
        trainable_params=column.footprint.parameters if is_trained else 0,
        operations=(costs.operations(settled) if history.train_loss else costs.NO_WORK)._asdict(),
        history=history,
        seconds=fitted.seconds,
        test_wrong=int((~correct).sum()),
        majority_wrong=int(len(correct) - counts.max()),
        balanced_error=100 * float(1 - recalls.mean()) if is_skewed(counts) else None,
        answered=[base.id for base in prepared.answered],
        old_tasks=[] if run.is_trial else list(_old_tasks(prepared, model)),
        inside=_inside(prepared, column, first_gradient) if has_inside else Inside(),
        ablation=_rises(prepared, column, fitted) if is_ranked else {},
        digests=prepared.digests,
        data=digest([prepared.digests[name] for name in SPLITS]),
        environment=devices.environment(),
    )
    samples = data.test.take(slice(_SAMPLES))
    arrays = {"correct": correct, "inputs": samples.inputs, "labels": samples.labels}
    # The most confident come first.
    mistakes = np.lexsort((-shares.max(axis=1), correct))[: min(_SAMPLES, result.test_wrong)]
    arrays |= {"truth": data.test.labels, "answers": answers.astype(np.int32), "mistakes": mistakes}
    arrays |= {
        "mistaken_inputs": data.test.inputs[mistakes],
        "confidence": shares[mistakes].max(axis=1),
    }
    if is_first and not run.control:
        stored_pictures.write(store, run.id, _pictures(prepared, column))
    store.write_result(run, result, arrays)


def gradient(prepared: Prepared, model: Model) -> list[float]:
    return diagnostics.measure(model.columns[-1], _sample(prepared), prepared.stored).gradient


def _rises(prepared: Prepared, column: Column, fitted: Fitted) -> dict[str, dict[str, float]]:
    if column.arch.is_closed_form:  # It has learned from the validation examples.
        return {base: dict(rises) for base, rises in fitted.rises.items()}
    return Ablation(column, prepared.data.valid, prepared.stored).rises()


def _sample(prepared: Prepared) -> Split:
    return prepared.data.train.take(slice(EXAMPLES_AT_ONCE))


def _pictures(prepared: Prepared, column: Column) -> pictures.LearnedPictures:
    # A base that is a run has pictures of its own.
    saved = (base for base, planned in prepared.bases.items() if not isinstance(planned, Run))
    layers = filter(None, map(pictures.first_layer, (*saved, column)))
    # A small validation set would leave few images to choose from.
    train, valid = prepared.data.train, prepared.data.valid
    examples = valid if len(valid) >= EXAMPLES_AT_ONCE else train
    reused = pictures.reused_units(column, examples, prepared.stored)
    return pictures.LearnedPictures(list(layers), reused)


def _old_tasks(prepared: Prepared, model: Model) -> Iterator[OldTask]:
    answered, start = prepared.answered, prepared.run.start
    known = answered.index(start) + 1 if start in answered else len(answered)
    for position, base in enumerate(answered):
        if isinstance(base, Run):
            test = prepared.datasets.split(base.task, "test")
            old, new = prepared.column(base), model.columns[position]
            before = _error(old, test, prepared.stored)
            # A column that has changed is no base of anything, so its activations are not kept.
            after = _error(new, test, prepared.stored if new.id == old.id else nothing_stored)
            yield OldTask(base.id, base.task.name, before, after, relearned=position >= known)


def _error(base: Column, examples: Split, stored: Stored) -> float:
    chunks = in_chunks([base], examples, stored)
    wrong = (found[base.id][LOGITS].argmax(axis=1) != chunk.labels for chunk, found in chunks)
    return 100 * sum(int(each.sum()) for each in wrong) / len(examples)


def _inside(prepared: Prepared, column: Column, first_gradient: list[float]) -> Inside:
    sample = _sample(prepared)
    train, valid, far = (
        diagnostics.measure(column, examples, prepared.stored)
        for examples in (sample, prepared.data.valid, diagnostics.far_from(sample))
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
        if run.recipe.sparsity and not run.arch.is_closed_form:  # One reading serves both.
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
