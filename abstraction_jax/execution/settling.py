"""Makes a run's choices, on validation data alone, once its trials and its judge have finished."""

import dataclasses
from collections.abc import Callable

from abstraction_jax.data.dataset import Split
from abstraction_jax.errors import UserError
from abstraction_jax.models.model import Model
from abstraction_jax.planning import variants
from abstraction_jax.planning.runs import Base, Run, all_bases
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.ablation import Ablation
from abstraction_jax.training.loop import History


def with_best_rate(run: Run, store: Store) -> Run:
    if not run.trials:
        return run
    curves = {trial.recipe.learning_rate: curve_of(trial, store) for trial in run.trials}
    scores = {rate: curve.best for rate, curve in curves.items() if not curve.diverged}
    if not scores:
        raise UserError(
            f"Training diverged at every rate, down to {min(curves):g}. Try lower ones."
        )
    return variants.at_rate(run, min(scores, key=scores.__getitem__))


def with_best_bases(run: Run, store: Store, model: Callable[[Base], Model], valid: Split) -> Run:
    """Narrows a block's bases, or picks the base that another run starts from."""
    if run.judge is None:
        # In a sequence, the start's own architecture was a choice too.
        arch = model(run.start).columns[-1].arch if run.start else run.arch
        return dataclasses.replace(run, arch=arch)
    if curve_of(run.judge, store).diverged:
        raise UserError(f"{run.judge} diverged, so no base can be chosen. Lower the learning rate.")
    block = model(run.judge)
    kept = {block.ids[position] for position in Ablation(block, valid).best_bases(run.keep or 1)}
    chosen = [base for base in run.bases if model(base).ids[-1] in kept]
    if run.keep:
        return dataclasses.replace(run, bases=all_bases(chosen), judge=None)
    return dataclasses.replace(run, arch=chosen[0].outline.arch, start=chosen[0], judge=None)


def finished_twin(run: Run, store: Store) -> Run | None:
    """Returns a finished run that is the same network, such as the trial that won a search."""
    for is_trial in (True, False):
        twin = dataclasses.replace(run, is_trial=is_trial)
        if store.is_finished(twin) and not curve_of(twin, store).diverged:
            return twin
    return None


def curve_of(run: Run, store: Store) -> History:
    return History.from_json(**store.result(run.id)["curve"])
