"""A run's data as a value: enough to name it, size it and find it, without the examples."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.class_weights import is_skewed
from abstraction_jax.data.dataset import SPLITS, Dataset, Sizes, Split
from abstraction_jax.data.pixel_range import BYTES
from abstraction_jax.digests import digest
from abstraction_jax.stimulus import generator
from abstraction_jax.stimulus.shapes import IMAGE_SIZE
from abstraction_jax.stimulus.style import Style
from abstraction_jax.variants.registry import short_name

PAPER_SIZES = Sizes(train=330_000, valid=10_000, test=10_000)


@dataclasses.dataclass(frozen=True)
class StimulusTask:
    """One of the paper's six tasks, or a user's own by its full name."""

    name: str
    sizes: Sizes = PAPER_SIZES
    style: Style = dataclasses.field(default_factory=Style)
    bytes_per_value: ClassVar[int] = 1

    def __post_init__(self) -> None:
        generator.require_task(self.name)

    @property
    def card(self) -> TaskCard:
        shape = (IMAGE_SIZE, IMAGE_SIZE, 1)
        return TaskCard(short_name(self.name), (0, 1), shape, pixel_max=255.0, pixel_range=BYTES)

    @property
    def address(self) -> str:
        """The name from which this task's initial weights are derived."""
        return short_name(self.name)

    def generate(self, split: str) -> Split:
        made = generator.generate(self.name, getattr(self.sizes, split), split, self.style)
        return Split(made.images[..., None], made.labels)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **_named(self.sizes), **dataclasses.asdict(self.style)}


@dataclasses.dataclass(frozen=True)
class UserTask:
    """A task made from a user's data. `content` is a digest of all three splits."""

    card: TaskCard
    sizes: Sizes
    content: str
    bytes_per_value: int
    data_seed: int
    is_skewed: bool = False  # Whether some class is rare among the training examples.
    originals: str = ""  # A digest of the examples as they were given, with their names.

    @classmethod
    def of(cls, data: Dataset, data_seed: int) -> "UserTask":
        splits = data[1:]
        arrays = [array for split in splits for array in (split.inputs, split.labels)]
        if not data.card.shape:  # The examples have no array to tell them apart by.
            arrays.append(data.originals.fingerprints)
        return cls(
            data.card,
            Sizes(*map(len, splits)),
            digest("dataset", *arrays),
            np.dtype(data.train.inputs.dtype).itemsize,
            data_seed,
            is_skewed(np.bincount(data.train.labels)),
            "" if data.train.originals is None else data.originals.digest,
        )

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def address(self) -> str:
        return self.content  # Not the name: renaming a file or a class must not change a result.

    def describe(self) -> dict[str, Any]:
        held_out = self.card.held_out
        return {
            "name": self.name,
            **_named(self.sizes),
            "data_seed": self.data_seed,
            "fold": held_out.fold + 1 if held_out and held_out.folds else None,
            "folds": held_out and held_out.folds,
            "content": self.content,
            "classes": self.card.classes,
            "pixel_max": self.card.pixel_max,
            "black": self.card.black_and_white[0],
            "columns": self.card.columns,
            "label": self.card.label,
            "overlap": self.card.overlap,
        }


Task = StimulusTask | UserTask


def stimulus_sizes(given: Mapping[str, int], train_share: float) -> Sizes:
    """Returns the paper's sizes where none are given, with a share of the training examples."""
    train = max(round(train_share * given.get("train", PAPER_SIZES.train)), 2)
    # A small training set gets a small validation set, since those labels would cost as much.
    valid = min(max(train // 4, 2), PAPER_SIZES.valid)
    return Sizes(train, given.get("valid", valid), given.get("test", PAPER_SIZES.test))


def _named(sizes: Sizes) -> dict[str, int]:
    return {f"{split}_size": size for split, size in zip(SPLITS, sizes, strict=True)}
