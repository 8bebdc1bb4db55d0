"""What a run gets where the user is silent."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from abstraction_jax.data.pixels import LARGEST_SIZE_KEPT
from abstraction_jax.models.architecture import Architecture, kind_of
from abstraction_jax.planning.tasks import Task, UserTask
from abstraction_jax.training.recipe import MOST_EPOCHS, Recipe

PAPER_BASE = "NN-200-100-50"
PAPER_REPETITIONS = 5

# With more labelled examples than this, a closed form has to beat a trained block on a sample.
# On our own bases the two draw level here: see docs/studies/photos.md.
CLOSED_FORM_UP_TO = 1000
SAMPLE_FOR_THE_METHOD = 10_000
PHOTO_ADVICE = (
    "On photos, pretrained bases make far fewer errors than a network from scratch. Give the bases "
    "hf:facebook/dinov2-small,hf:microsoft/resnet-18, as docs/photos.md shows."
)

_FEWEST_EXAMPLES_IN_THE_PAPER = 180_000
# The paper counts in epochs of thousands of steps, so on a small set its recipe would stop a
# network before it has begun to learn. A comparison must not be won that way.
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


def arch_for(task: Task, has_bases: bool) -> str:
    if not has_bases:
        return PAPER_BASE
    # A user's bases may have seen nothing like the new task, so the block also reads the input.
    return "BA-100-50-50" if isinstance(task, UserTask) else "BA-0-50-50"


def sample_for(task: Task, given: Mapping[str, Any]) -> int:
    """Keeps a closed form to `train_size`, unless validation examples were asked for as well."""
    return task.sizes.train if "train_size" in given and "valid_size" not in given else 0


def has_photos(task: Task) -> bool:
    """Tells whether the examples came as image files, or as images too large to be kept."""
    if not (isinstance(task, UserTask) and task.card.has_images):
        return False
    return not task.card.array_shape or max(task.card.array_shape) > LARGEST_SIZE_KEPT


def recipe_for(task: Task, arch: Architecture, given: Mapping[str, Any]) -> Recipe:
    """Returns the task's defaults, overridden by those of the kind of column, then by the user."""
    of_kind, examples = kind_of(arch.kind).recipe, task.sizes.train
    if arch.is_closed_form:
        return Recipe(**{"balance_classes": isinstance(task, UserTask) and task.is_skewed, **given})
    if isinstance(task, UserTask):
        recipe = Recipe(**{**_USER_DATA, "balance_classes": task.is_skewed, **of_kind, **given})
        return dataclasses.replace(recipe, **{**_pace(recipe, examples, given), **given})
    is_small = examples < _FEWEST_EXAMPLES_IN_THE_PAPER
    recipe = Recipe(**{**(_FEWER_STIMULI if is_small else {}), **of_kind, **given})
    # Summed over units, the term leaves a base's later layers too little for a block to read.
    return dataclasses.replace(recipe, **{"average_sparsity": recipe.sparsity > 0, **given})


def _pace(recipe: Recipe, examples: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Lets patience run out, and the rate fall, over a number of steps and not of epochs."""
    steps = max(examples // recipe.batch_size, 1) * recipe.passes(examples)
    patience = given.get("patience", min(max(math.ceil(_STEPS_OF_PATIENCE / steps), 10), 200))
    return {
        "patience": patience,
        "rate_decay": round(0.35 ** (1 / patience), 4),
        "max_epochs": min(6 * patience, MOST_EPOCHS),
    }
