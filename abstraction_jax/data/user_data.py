"""A user's labelled data set: what its inputs are taken to be, and the tasks cut from it."""

import dataclasses
import math
import textwrap
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from abstraction_jax import progress
from abstraction_jax.data import examples, first_reading, pixels, preparing, splitting
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.dataset import SPLITS, Dataset, HeldOut, Split, TaskCard, seen_by
from abstraction_jax.data.examples import UNSPLIT, Collection, Examples
from abstraction_jax.data.labels import number_classes, require_learnable
from abstraction_jax.data.originals import Originals
from abstraction_jax.data.readers import decoding
from abstraction_jax.data.splitting import Rows
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError

_MOST_NAMED = 30


@dataclasses.dataclass(frozen=True, eq=False)
class UserData:
    """All the examples of a data set, decoded, with the rows of the splits that it came in."""

    card: TaskCard  # Of the whole set, and named by its source.
    inputs: np.ndarray
    labels: np.ndarray  # Positions in the card's classes.
    originals: Originals
    given: Rows
    identity: str

    @classmethod
    def decode(
        cls,
        source: str,
        collection: Collection,
        image_size: int | None = None,
        pixel_max: float | None = None,
        read_as: str | None = None,
        room: float = math.inf,
    ) -> "UserData":
        """Settles what the inputs are, and decodes them if they and one task fit `room` bytes."""
        if UNSPLIT not in collection and "train" not in collection:
            raise UserError(f"{source} has no training split, only {', '.join(collection)}.")
        collection = in_order(collection)
        classes, labels = number_classes(labels_of(collection))
        require_learnable(source, classes, labels)
        card = first_reading.card_of(
            source, classes, list(collection.values()), image_size, pixel_max, read_as
        )
        parts = [preparing.Checked.of(card, part, card.pixel_max) for part in collection.values()]
        inputs, contents = _decode(source, parts, room)
        checked = tuple(part.examples for part in parts)
        return cls(
            dataclasses.replace(card, shape=inputs.shape[1:]),
            inputs,
            labels,
            Originals(checked, np.arange(len(labels)), contents),
            rows_of(collection),
            identity_of(checked, labels),
        )

    def describe(self) -> list[str]:
        """Says how the data was read, and what classes it has."""
        card, counts = self.card, np.bincount(self.labels)
        reading = preparing.describe_shape(card.shape)
        if card.columns:
            reading += f" ({textwrap.shorten(', '.join(card.columns), 200, placeholder=' ...')})"
        elif not (card.has_images or card.is_table):
            reading += f", each flattened from {card.array_shape} (for images: read_as=images)"
        elif card.has_images and card.array_shape:
            black, white = card.rendering[:2]
            reading += f" with {card.pixel_range}" + (
                "" if black else f", where {white:g} is white"
            )
            reading += " (for features: read_as=features)"
        named = [f"{c} ({count:,})" for c, count in zip(card.classes, counts, strict=True)]
        if len(named) > _MOST_NAMED:
            rest = counts[_MOST_NAMED:]
            named[_MOST_NAMED:] = [f"{len(rest):,} more ({rest.min():,} to {rest.max():,})"]
        lines = [
            f"{card.name}: {len(self.labels):,} examples, read as {reading}.",
            f"{len(counts):,} classes: {', '.join(named)}.",
        ]
        if not card.is_table and (copies := len(self.labels) - len(np.unique(self._contents))):
            lines.append(f"Copies of other examples: {copies:,}. No split is drawn between them.")
        return lines + [note for part in self.originals.parts for note in part.notes]

    def task(
        self,
        cut: Cut,
        sizes: Mapping[str, int],
        data_seed: int = 0,
        fold: int = 0,
        folds: int = 0,
        with_test: bool = True,
        bases: Sequence[TaskCard] = (),
    ) -> Dataset:
        """Splits the whole data set and only then cuts it, so all its tasks share their splits.

        No test example is one that any of `bases` was trained or stopped on.
        """
        kept = self._kept_classes(cut)
        draw = HeldOut(self.identity, data_seed, fold, folds, with_test)
        rows, held_out = self._rows(draw, kept), None if "test" in self.given else draw
        seen = seen_by(base for base in bases if not base.is_table)
        if not held_out:  # Where the user's own splits overlap, that is reported and not undone.
            seen = np.setdiff1d(seen, self._learned(rows))
        if self._is_among(rows["test"], seen).any():
            rows, held_out = self._rows_unseen(draw, kept, seen), None
        rows = self._limited(rows, sizes, cut.name, len(kept), data_seed)
        self._require_usable(rows, kept, ("train", "test") if with_test else ("train",))

        learned = self._learned(rows)
        card = dataclasses.replace(
            self.card,
            name=cut.name,
            classes=tuple(self.card.classes[i] for i in kept),
            permutation=cut.permute,
            rotation=cut.rotate,
            label=cut.label,
            subset=bool(cut.classes),
            held_out=held_out,
            overlap=int(self._is_among(rows["test"], learned).sum()),
            seen=learned.tobytes(),
        )
        originals = dataclasses.replace(self.originals, rendering=card.rendering)

        def split(some: np.ndarray) -> Split:
            labels = np.searchsorted(kept, self.labels[some]).astype(np.int32)
            return Split(preparing.transform(card, self.inputs[some]), labels, originals.take(some))

        return Dataset(card, *(split(rows[name]) for name in SPLITS))

    @property
    def _contents(self) -> np.ndarray:
        return self.originals.contents

    def _learned(self, rows: Rows) -> np.ndarray:
        return np.union1d(self._contents[rows["train"]], self._contents[rows["valid"]])

    def _is_among(self, rows: np.ndarray, contents: np.ndarray) -> np.ndarray:
        return np.isin(self._contents[rows], contents) & (not self.card.is_table)

    def _rows(self, draw: HeldOut, kept: list[int], seen: np.ndarray | None = None) -> Rows:
        contents = None if self.card.is_table else self._contents
        try:
            rows = splitting.split_rows(
                self.given, self.labels, *draw[1:], contents=contents, seen=seen
            )
        except UserError as error:
            raise UserError(f"{self.card.name}: {error}.") from error
        return {name: some[np.isin(self.labels[some], kept)] for name, some in rows.items()}

    def _rows_unseen(self, draw: HeldOut, kept: list[int], seen: np.ndarray) -> Rows:
        """Tests only on what is new to the bases. Folds cannot, as they test on everything."""
        rows = self._rows(draw, kept, seen)
        rows["test"] = rows["test"][~self._is_among(rows["test"], seen)]
        if draw.folds or not len(rows["test"]):
            raise UserError(
                f"A base has seen test examples of {self.card.name}, and too few others are left "
                "to test on. Add new examples, or name the base by this data and not by its model "
                "file, so that both are split alike."
            )
        return rows

    def _limited(
        self, rows: Rows, sizes: Mapping[str, int], task: str, classes: int, seed: int
    ) -> Rows:
        if "train" in sizes and "valid" not in sizes:
            # Few training examples must not come with thousands of labels to stop on.
            in_proportion = max(sizes["train"] // 4, classes)
            sizes = {**sizes, "valid": min(in_proportion, len(rows["valid"]))}
        for name, size in sizes.items():
            if size > len(rows[name]):
                raise UserError(
                    f"{name}_size is {size:,}, but {task} has only {len(rows[name]):,} examples in "
                    "that split."
                )
        return rows | {
            name: splitting.stratified_order(rows[name], self.labels, seed)[:size]
            for name, size in sizes.items()
        }

    def _kept_classes(self, cut: Cut) -> list[int]:
        source, names = self.card.name, [str(label) for label in self.card.classes]
        for name in cut.classes:
            if name not in names:
                known = ", ".join(names[:_MOST_NAMED])
                raise UserError(f"{source} has no class {name!r}. Its classes are {known}.")
        kept = sorted(map(names.index, cut.classes)) or list(range(len(names)))
        if len(kept) < 2:
            raise UserError(
                f"{source} gives only one class, {names[kept[0]]!r}. A task needs two or more."
            )
        return kept

    def _require_usable(self, rows: Rows, kept: list[int], needed: tuple[str, ...]) -> None:
        if len(missing := np.setdiff1d(kept, self.labels[rows["train"]])):
            raise UserError(
                f"{self.card.name}: the class {self.card.classes[missing[0]]!r} is missing from "
                f"the {len(rows['train']):,} training examples."
            )
        for name in needed:
            if not len(rows[name]):
                raise UserError(
                    f"{self.card.name} has too few examples to fill a {name} split. A class needs "
                    "at least three, and one for each fold, where copies count as one."
                )


def in_order(collection: Collection) -> Collection:
    return {name: collection[name] for name in (UNSPLIT, *SPLITS) if name in collection}


def rows_of(collection: Collection) -> Rows:
    ends = np.cumsum([len(part) for part in collection.values()])
    return dict(zip(collection, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def labels_of(collection: Collection) -> np.ndarray:
    return np.concatenate([part.labels for part in collection.values() if part.labels is not None])


def identity_of(parts: Sequence[Examples], labels: np.ndarray) -> str:
    """Identifies examples as they were given, whatever size they are scaled to."""
    contents = [
        digest("", part.inputs)
        if isinstance(part.inputs, np.ndarray)
        else [
            zlib.crc32(p.read_bytes() if isinstance(p, Path) else p.tobytes()) for p in part.inputs
        ]
        for part in parts
    ]
    return digest(contents, labels)


def _decode(
    source: str, parts: list[preparing.Checked], room: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the inputs of all splits as one array, and their contents."""
    count, inputs, contents = sum(len(part.examples) for part in parts), [], []
    with progress.bar(f"Reading {source}", count) as bar:
        for chunk in (chunk for p in parts for chunk in decoding.chunks(p.examples, p.target)):
            examples.require_room(source, 2 * count * chunk.inputs[0].nbytes, room)
            inputs.append(chunk.inputs)
            contents.append(chunk.contents)
            bar.update(len(chunk.inputs))
    if parts[0].target and all(pixels.nearly_bytes(chunk).all() for chunk in inputs):
        inputs = [pixels.as_bytes(chunk) for chunk in inputs]
    return decoding.join(inputs), np.concatenate(contents)
