"""The defaults of a run, for the settings that the user does not give."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from abstraction_jax.data import kinds
from abstraction_jax.data.class_weights import WORDS
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import KERNEL, LINEAR, Architecture, kind_of
from abstraction_jax.planning import heads
from abstraction_jax.planning.tasks import Task, UserTask
from abstraction_jax.training.recipe import MOST_EPOCHS, Recipe

PAPER_BASE = "NN-200-100-50"
PAPER_REPETITIONS = 5

_FEWEST_EXAMPLES_IN_THE_PAPER = 180_000
# The paper's patience counts epochs of thousands of steps. On a small set it would stop a network
# before it has begun to learn, and so make a comparison with that network unfair.
_FEWER_STIMULI = {"min_epoch_steps": 1000, "patience": 10, "break_ties": True}
_USER_DATA = {
    "optimizer": "adam",
    "learning_rate": 0.001,
    "batch_size": 32,
    "sparsity": 0.0,
    "break_ties": True,
    "centring": "standard",
}
_STEPS_OF_PATIENCE = 1500


def arch_for(is_users: bool, has_bases: bool, by_epochs: bool) -> str:
    if not has_bases:
        return PAPER_BASE
    if not is_users:
        return "BA-0-50-50"
    # A user's bases may have seen nothing like the new task, so the block also reads the input.
    return "BA-100-50-50" if by_epochs else KERNEL


def arch_on(task: Task, arch: Architecture) -> Architecture:
    """Adapts the default architecture to a task's kind of input."""
    if not (task.card.shape or arch.is_closed_form):  # Only bases can read texts and sounds.
        return dataclasses.replace(arch, widths=(0, *arch.widths[1:]))
    # The kernel is linear on a table's own columns, so that exports hold no rows.
    reads_table = arch.reads_input and kinds.of(task.card).IS_TABULAR
    return dataclasses.replace(arch, kind=LINEAR) if arch.kind == KERNEL and reads_table else arch


def recipe_for(task: Task, arch: Architecture, given: Mapping[str, Any]) -> Recipe:
    """Returns the task's defaults, overridden by those of the kind of column, then by the user."""
    of_kind, examples = kind_of(arch.kind).recipe, task.sizes.train
    is_auto = given.get("class_weight", "auto") == "auto" and "balance_classes" not in given
    given = {**given, **_weighting(task, given)}
    if not heads.of(arch).takes_epochs:
        # An update weighs the classes anew, so a closed form must know what the user has chosen.
        chosen = given["class_weight"] or ("balanced" if given["balance_classes"] else "none")
        return Recipe(**{**given, "class_weight": "" if is_auto else chosen})
    if isinstance(task, UserTask):
        recipe = Recipe(**{**_USER_DATA, **of_kind, **given})
        return dataclasses.replace(recipe, **{**_pace(recipe, examples, given), **given})
    is_small = examples < _FEWEST_EXAMPLES_IN_THE_PAPER
    recipe = Recipe(**{**(_FEWER_STIMULI if is_small else {}), **of_kind, **given})
    # Summed over units, the sparsity term silences the later layers that a block would read.
    return dataclasses.replace(recipe, **{"average_sparsity": recipe.sparsity > 0, **given})


def _weighting(task: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """Turns the words of `class_weight` into `balance_classes`, which means the same."""
    text = given.get("class_weight", "auto")
    if text == "auto":
        is_skewed = isinstance(task, UserTask) and task.is_skewed
        return {"class_weight": "", "balance_classes": given.get("balance_classes", is_skewed)}
    balance = text == "balanced"
    if given.get("balance_classes", balance) != balance:
        raise UserError("class_weight and balance_classes disagree. Give one of them.")
    return {"class_weight": "" if text in WORDS else text, "balance_classes": balance}


def _pace(recipe: Recipe, examples: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a patience and a decay of the rate that span about a fixed number of steps."""
    steps = max(examples // recipe.batch_size, 1) * recipe.passes(examples)
    patience = given.get("patience", min(max(math.ceil(_STEPS_OF_PATIENCE / steps), 10), 200))
    return {
        "patience": patience,
        "rate_decay": round(0.35 ** (1 / patience), 4),
        "max_epochs": min(6 * patience, MOST_EPOCHS),
    }
