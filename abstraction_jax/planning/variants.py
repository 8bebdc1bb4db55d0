"""Runs that are made from another: its repetitions, and its search for a learning rate."""

import dataclasses
from collections.abc import Sequence

from abstraction_jax.planning.runs import Run, all_bases, with_prerequisites


def at_rate(run: Run, rate: float) -> Run:
    recipe = dataclasses.replace(run.recipe, learning_rate=rate)
    return dataclasses.replace(run, recipe=recipe, trials=())


def searched(run: Run, rates: Sequence[float]) -> Run:
    """Returns a first repetition that takes the best of `rates`, if there are any."""
    trials = (dataclasses.replace(at_rate(run, rate), is_trial=True) for rate in sorted(set(rates)))
    return dataclasses.replace(run, trials=tuple(trials))


def repeated(run: Run, repetition: int, paired: bool) -> Run:
    """With `paired`, the run's bases become that repetition too, and its choices are its own."""
    if not (paired and run.trained_bases):
        return dataclasses.replace(run, repetition=repetition)
    # Ancestors come first, so that each is renumbered once however long the chain is.
    new: dict[str, Run] = {}
    for old in with_prerequisites([run]):
        new[old.id] = dataclasses.replace(old, repetition=repetition)
        if old.trained_bases:
            new[old.id] = dataclasses.replace(
                new[old.id],
                paired=True,
                bases=all_bases(new.get(base.id, base) for base in old.bases),
                start=old.start and new.get(old.start.id, old.start),
                trials=tuple(new[trial.id] for trial in old.trials),
                judge=old.judge and new[old.judge.id],
            )
    return new[run.id]
