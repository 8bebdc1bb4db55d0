"""Training in this process, with no work directory."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from abstraction_jax import jax_state, progress
from abstraction_jax.api import arguments
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.execution import devices
from abstraction_jax.execution.allotment import within_budget
from abstraction_jax.execution.resources import Resources
from abstraction_jax.files import Location
from abstraction_jax.models import editing
from abstraction_jax.models.base import Base, with_ancestors
from abstraction_jax.models.model import Model, columns_of
from abstraction_jax.models.pretrained.network import PretrainedNetwork, among
from abstraction_jax.planning import defaults, networks
from abstraction_jax.planning.jobs import Job
from abstraction_jax.planning.options import NETWORK, READING, RECIPE, STYLE, parse_all
from abstraction_jax.planning.runs import Run, SavedBase
from abstraction_jax.planning.user_code import with_full_names
from abstraction_jax.store.pretrained import Cache, opened_cache
from abstraction_jax.training import fit
from abstraction_jax.training.fit import Fitted
from abstraction_jax.training.problem import Problem
from abstraction_jax.variants.code import Code

SETTINGS = (
    *("arch", "code", "seed", "repetitions", "train_size", "valid_size"),
    *READING,
    *STYLE,
    *NETWORK,
    *RECIPE,
)
_LOG = logging.getLogger("abstraction_jax")


@jax_state.usable()
def train(
    x: Any,
    y: Any = None,
    *,
    name: str | None = None,
    bases: Model | Location | Sequence[Model | Location] = (),
    replace: str | None = None,
    valid: tuple[Any, Any] | None = None,
    class_weight: Mapping[Any, float] | str | None = None,
    cache: Cache = True,
    memory_gb: float | None = None,
    **settings: Any,
) -> Model:
    """Trains a network, or a block on frozen bases, and returns a model of all their tasks.

    Args:
        x: images (n, height, width[, bands]), features (n, features) as any array or data frame, a
            list of paths or PIL images, or what `--task` takes: a file, a folder or a task's name.
        y: n labels, whole numbers or text, unless `x` has its own.
        name: what to call the task when predicting. By default its file or folder, or "task".
        bases: models, model files, "hf:NAME" or ONNX files. They are never changed.
        replace: the task of the first of `bases` whose name and place the new one takes.
        valid: inputs and labels to stop on. By default 15% of the examples are set aside. A closed
            form needs none, and learns from them too.
        class_weight: "balanced", or a weight by class. By default, balanced if a class is rare.
        cache: the folder that keeps up to 4 GB of pretrained bases' activations for later calls.
            True is one in the user's cache folder, and False keeps none.
        memory_gb: the memory budget. By default, half of the machine's.
        **settings: `arch`, `code`, `seed`, any setting of the data, the network or the recipe, and
            `repetitions`, of which the best is kept.

    >>> base = aj.train(x, y, name="old", arch="NN-8", max_epochs=40)
    >>> aj.train(x, 1 - y, name="new", bases=base).tasks
    ['old', 'new']
    """
    for setting in settings:
        if setting not in SETTINGS:
            raise UserError(f"train has no setting {setting!r}.{suggestion(setting, SETTINGS)}")
    options, resources = parse_all(settings), Resources(memory_gb=memory_gb)
    options = with_full_names(options, Code(options.get("code", ())))
    with opened_cache(cache, is_needed=False) as kept:
        given = arguments.bases_of(bases, kept.examined() if cache else ())
    frozen = _frozen(given, replace)
    if replace is not None and isinstance(old := given[0], Model):
        name = old.names[old.position(replace)]

    task, data, notes = arguments.task_of(x, y, valid, name, options, resources.room_for_data)
    weights = arguments.class_weights(class_weight, data.card, data.train.labels)
    run = networks.asked_for(task, options, [SavedBase.of(base) for base in frozen])
    run = networks.with_choice_of_method(run, options)
    networks.require_validation(run)
    _job(run, options.get("repetitions", 1), resources)
    _LOG.info("\n".join(notes + [network.describe() for network in among(frozen)]))
    if defaults.has_photos(task) and not frozen:
        _LOG.warning(defaults.PHOTO_ADVICE)

    with opened_cache(cache, is_needed=bool(among(frozen))) as stored:
        if among(frozen):
            stored.fill(frozen, data.train.joined(data.valid))
        problem = Problem(data, run.arch, bases=frozen, stored=stored, class_weights=weights)
        return _chosen(run, problem, options.get("repetitions", 1), resources).model


def _frozen(given: Sequence[Model | PretrainedNetwork], replace: str | None) -> tuple[Base, ...]:
    kept: tuple[Base, ...] = ()
    if replace is not None:
        if not (given and isinstance(given[0], Model)):
            raise UserError("replace needs the model that has the old task as the first of bases.")
        kept, given = editing.without(given[0], replace), given[1:]
    columns = columns_of(each for each in given if isinstance(each, Model))
    return with_ancestors(
        [*(each for each in given if not isinstance(each, Model)), *columns, *kept]
    )


def _chosen(run: Run, problem: Problem, count: int, resources: Resources) -> Fitted:
    """Fits a run, with the settings of the best of any trials."""
    trials = {trial: _fitted(trial, problem, 1, resources) for trial in run.trials}
    if winner := fit.best({trial: fitted.history for trial, fitted in trials.items()}):
        if count == 1 and not winner.sample:  # That trial was this very network.
            return trials[winner]
        run = run.following(winner)
    if (fitted := _fitted(run, problem, count, resources)).history.diverged:
        raise UserError(f"Training {fitted.history.divergence(run.recipe)}")
    return fitted


def _fitted(run: Run, problem: Problem, count: int, resources: Resources) -> Fitted:
    """Returns the best repetition, which has diverged only if all have."""
    job = _job(run, count, resources)
    problem = dataclasses.replace(
        problem,
        data=run.examples(problem.data),
        arch=run.arch,
        recipe=run.recipe,
        seed=run.seed,
        address=run.task.address,
        repetitions=range(count),
        cache=job.cache,
    )
    _LOG.info("%s: %s, %s", run, run.sizes, run.recipe if problem.takes_epochs else "no epochs")
    with progress.epochs(str(run)) as bar:
        for step in fit.fit([problem]):
            if group := step.group:
                _LOG.info("epoch %d: validation error %.2f%%", group.epoch, group.valid_error)
                bar.set_postfix_str(f"validation error {group.valid_error:.2f}%", refresh=False)
                bar.update()
    return step.fitted[fit.best(dict(enumerate(each.history for each in step.fitted))) or 0]


def _job(run: Run, count: int, resources: Resources) -> Job:
    """Refuses a run that does not fit the memory budget."""
    return within_budget(Job((run,) * count), resources, devices.opened())
