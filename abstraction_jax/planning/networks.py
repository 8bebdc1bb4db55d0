"""Makes the run that some settings ask for, and refuses one that cannot work."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from abstraction_jax.data import class_weights, kinds
from abstraction_jax.data.card import TaskCard
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import LINEAR, Architecture
from abstraction_jax.models.kinds import network_of
from abstraction_jax.models.preprocessing import can_convert
from abstraction_jax.planning import defaults, heads
from abstraction_jax.planning.options import NETWORK, RECIPE, Options, pick
from abstraction_jax.planning.runs import Outline, PlannedBase, Run, all_bases
from abstraction_jax.planning.tasks import Task

MAX_PARAMETERS = 500_000_000

# Any of these settings shows that a block is to be trained by epochs.
_OF_EPOCHS = [
    name
    for name in (*NETWORK, *RECIPE, "search_rates", "best_bases")
    if name not in ("with_input", "balance_classes", "class_weight")
]


def architecture(options: Options, bases: Sequence[PlannedBase], is_users: bool) -> Architecture:
    """Returns what the options name, or else the default for a user's data or for the stimuli."""
    by_epochs = [name for name in _OF_EPOCHS if name in options]
    name = options.get("arch") or defaults.arch_for(is_users, bool(bases), bool(by_epochs))
    if heads.of(Architecture.parse(name)).takes_epochs:
        return Architecture.parse(name, **pick(options, NETWORK))
    if by_epochs:
        raise UserError(f"{name} is solved in closed form, and has no use for {by_epochs[0]}.")
    # Our own bases may know nothing of the new task, so the input is read too. Beside a pretrained
    # base, it would add nothing.
    with_input = options.get("with_input", all(base.outline.arch for base in all_bases(bases)))
    return Architecture.parse(name, with_input=with_input)


def new_run(
    task: Task,
    arch: Architecture,
    recipe: Mapping[str, Any],
    seed: int,
    bases: Sequence[PlannedBase] = (),
) -> Run:
    """Returns a first repetition, with the default recipe where `recipe` is silent."""
    if "wiring" in arch and not bases:
        raise UserError(f"{arch} is a block and needs bases. For a network by itself, use NN.")
    if bases and not arch.is_block:
        raise UserError(f"{arch} cannot read bases. Use a block, such as BA-0-50-50.")
    run = Run(task, arch, defaults.recipe_for(task, arch, recipe), seed, bases=all_bases(bases))
    if arch.reads_input and not task.card.shape:
        raise UserError(
            f"{arch} reads the input itself, but only pretrained bases can read {task.card.kind}. "
            "Leave out --arch and --with_input, or give a block such as BA-0-50-50."
        )
    if run.recipe.pretrain_epochs and not network_of(arch, 2).CAN_PRETRAIN:
        raise UserError(f"pretrain_epochs is for dense networks, not for {arch}.")
    if run.recipe.perturbs_input and run.pretrained:
        raise UserError(
            "input_noise and input_dropout would run the bases at every step, and pretrained "
            "bases run only once for each example."
        )
    class_weights.by_position(run.recipe.class_weight, task.card.classes)
    # Bases for another kind of input may share the model, but only beside some that are read.
    for base in run.reads or [each.outline for each in run.bases if each.outline.has_layers]:
        require_readable(task.card, base)
    if not (arch.reads_input or run.reads):
        raise UserError(f"{run} has nothing to read. Give bases that have hidden layers.")
    if (count := run.outline.footprint.stored) > MAX_PARAMETERS:
        raise UserError(f"{run} has {count:,} parameters. The limit is {MAX_PARAMETERS:,}.")
    return run


def limited(run: Run, options: Options) -> Run:
    """Limits a closed form to a given `train_size`, which validation examples would exceed."""
    if run.head.needs_validation or "train_size" not in options or "valid_size" in options:
        return run
    return dataclasses.replace(run, sample=run.task.sizes.train)


def require_validation(run: Run) -> None:
    if run.head.needs_validation and not run.task.sizes.valid:
        raise UserError(
            f"{run.task.name} has too few examples to fill a valid split, which {run.arch} needs. "
            "A class needs at least three, where copies count as one. With bases, or with "
            f"arch={LINEAR}, one is enough."
        )


def require_readable(card: TaskCard, base: Outline) -> None:
    if base.card is None:  # A pretrained network takes examples of one kind, or vectors.
        takes = f"vectors of {base.shape[0]} features" if base.shape else base.kind
        fits = not base.shape or (math.prod(card.shape),) == base.shape
    else:
        takes = kinds.of(base.card).describe(base.card)
        fits = not base.reads_array or can_convert(card.shape, base.shape)
    if not (fits and base.suits(card)):
        has = kinds.of(card).describe(card)
        raise UserError(f"{card.name} has {has}, but the base {base.name} takes {takes}.")
    if base.card and card.columns and base.card.columns not in ((), card.columns):
        raise UserError(
            f"The base {base.name} reads the columns {', '.join(base.card.columns[:20])}, but "
            f"{card.name} has {', '.join(card.columns[:20])}. Give it the same names."
        )
