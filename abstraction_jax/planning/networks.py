"""The network that some settings ask for, from the command line or from Python, checked."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from abstraction_jax.data.dataset import TaskCard
from abstraction_jax.data.pixels import GREY_OR_COLOUR
from abstraction_jax.data.preparing import describe_shape
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import CLOSED_FORM, Architecture
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.preprocessing import can_convert
from abstraction_jax.planning import defaults
from abstraction_jax.planning.options import NETWORK, RECIPE, Options, pick
from abstraction_jax.planning.runs import Outline, PlannedBase, Run, all_bases
from abstraction_jax.planning.tasks import Task, UserTask

MAX_PARAMETERS = 500_000_000

_OF_THE_CLOSED_FORM = ("with_input",)
# Any of these shows that a trained block is meant.
_OF_EPOCHS = [
    name
    for name in (*NETWORK, *RECIPE, "search_rates", "best_bases")
    if name not in _OF_THE_CLOSED_FORM
]


def asked_for(
    task: Task, options: Options, bases: Sequence[PlannedBase], arch: Architecture | None = None
) -> Run:
    """Returns the first repetition of `arch`, or else of what the options or the defaults name."""
    if arch is None:
        name = options.get("arch") or defaults.arch_for(task, bool(bases))
        if Architecture.parse(name).is_closed_form or (
            _may_choose(task, options, bases) and _is_settled(task, options)
        ):
            return _closed_form(task, options, bases)
        arch = Architecture.parse(name, **pick(options, NETWORK))
    return new_run(task, arch, pick(options, RECIPE), options.get("seed", 0), bases)


def usual_block(task: Task, seed: int, bases: Sequence[PlannedBase]) -> Run:
    """Returns the trained block with all its defaults."""
    return new_run(task, Architecture.parse(defaults.arch_for(task, True)), {}, seed, bases)


def with_choice_of_method(run: Run, options: Options) -> Run:
    """Lets a closed form compete with a default block, on a sample of the training examples."""
    if run.arch.is_closed_form or not _may_choose(run.task, options, run.bases):
        return run
    sample = min(run.task.sizes.train, defaults.SAMPLE_FOR_THE_METHOD)
    # A trial on all the examples is the run itself, which then need not train again.
    of_trained = 0 if sample == run.task.sizes.train else sample
    trials = [each.changed(is_trial=True, sample=of_trained) for each in run.trials or [run]]
    solved = _closed_form(run.task, options, run.bases).changed(is_trial=True, sample=sample)
    return dataclasses.replace(run, trials=(*trials, solved))


def new_run(
    task: Task,
    arch: Architecture,
    recipe: Mapping[str, Any],
    seed: int,
    bases: Sequence[PlannedBase] = (),
) -> Run:
    """Returns a first repetition, with the default recipe where `recipe` is silent."""
    if arch.is_block and not bases and not arch.is_closed_form:
        raise UserError(f"{arch} is a block and needs bases. For a network by itself, use NN.")
    if bases and not arch.is_block:
        raise UserError(f"{arch} cannot read bases. Use a block, such as BA-0-50-50.")
    run = Run(task, arch, defaults.recipe_for(task, arch, recipe), seed, bases=all_bases(bases))
    if run.recipe.pretrain_epochs and not network_of(arch, 2).CAN_PRETRAIN:
        raise UserError(f"pretrain_epochs is for dense networks, not for {arch}.")
    if run.recipe.perturbs_input and run.pretrained:
        raise UserError(
            "input_noise and input_dropout would run the bases at every step, and pretrained "
            "bases run only once for each example."
        )
    for base in run.bases:
        _require_readable(task.card, base.outline)
    if not (arch.reads_input or any(any(base.footprint.units) for base in run.reads)):
        raise UserError(f"{run} has nothing to read. Give bases that have hidden layers.")
    if (count := run.outline.footprint.stored) > MAX_PARAMETERS:
        raise UserError(f"{run} has {count:,} parameters. The limit is {MAX_PARAMETERS:,}.")
    return run


def require_validation(run: Run) -> None:
    if not (run.arch.is_closed_form or run.task.sizes.valid):
        raise UserError(
            f"{run.task.name} has too few examples to fill a valid split, which {run.arch} needs. "
            "A class needs at least three, where copies count as one. With bases, or with "
            f"arch={CLOSED_FORM}, two are enough."
        )


def _may_choose(task: Task, options: Options, bases: Sequence[PlannedBase]) -> bool:
    is_open = not options.get("arch") and not any(name in options for name in _OF_EPOCHS)
    return is_open and bool(bases) and isinstance(task, UserTask)


def _is_settled(task: Task, options: Options) -> bool:
    """Tells whether the closed form is taken without a comparison."""
    labelled = defaults.sample_for(task, options) or task.sizes.train + task.sizes.valid
    return labelled <= defaults.CLOSED_FORM_UP_TO or not task.sizes.valid or "with_input" in options


def _closed_form(task: Task, options: Options, bases: Sequence[PlannedBase]) -> Run:
    if unused := [name for name in pick(options, _OF_EPOCHS) if name != "balance_classes"]:
        raise UserError(f"{CLOSED_FORM} is solved in closed form, and has no use for {unused[0]}.")
    # Our own bases may know nothing of the new task. Beside a pretrained one, pixels add nothing.
    with_input = options.get("with_input", all(base.outline.arch for base in all_bases(bases)))
    arch = Architecture.parse(CLOSED_FORM, with_input=with_input)
    run = new_run(task, arch, pick(options, RECIPE), options.get("seed", 0), bases)
    return run.changed(sample=defaults.sample_for(task, options))


def _require_readable(card: TaskCard, base: Outline) -> None:
    if base.arch:
        is_readable = can_convert(card.shape, base.shape)
    elif base.shape:
        is_readable = (math.prod(card.shape),) == base.shape
    else:
        is_readable = card.has_images and card.shape[2] in GREY_OR_COLOUR
    if not is_readable:
        takes = describe_shape(base.shape) if base.shape else "grey or colour images"
        raise UserError(
            f"{card.name} has {describe_shape(card.shape)}, but the base {base.name} takes {takes}."
        )
