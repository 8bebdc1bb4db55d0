"""A user's labelled data set: what its inputs are taken to be, and the tasks cut from it."""

import dataclasses
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import TypeVar

import numpy as np

from abstraction_jax import progress
from abstraction_jax.data import examples, kinds, splitting
from abstraction_jax.data.card import HeldOut, TaskCard, seen_by
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.dataset import SPLITS, Dataset, Split
from abstraction_jax.data.examples import UNSPLIT, Collection, Listed
from abstraction_jax.data.kinds.contract import InputKind, Reading
from abstraction_jax.data.labels import number_classes, require_learnable
from abstraction_jax.data.originals import Originals
from abstraction_jax.data.splitting import Rows
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError

Part = TypeVar("Part")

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
        cls, source: str, collection: Collection, how: Reading = Reading(), room: float = math.inf
    ) -> "UserData":
        """Settles what the inputs are, and decodes them if they and one task fit `room` bytes."""
        if UNSPLIT not in collection and "train" not in collection:
            raise UserError(f"{source} has no training split, only {', '.join(collection)}.")
        collection = in_order(collection)
        classes, labels = number_classes(labels_of(collection))
        require_learnable(source, classes, labels)
        card = kinds.card_of(TaskCard(source, classes, ()), list(collection.values()), how)
        parts = tuple(
            kinds.of(card).checked(card, part, card.pixel_max) for part in collection.values()
        )
        inputs, originals = _decode(source, parts, room)
        if card.shape:  # Decoding may have found colour images to be grey.
            card = dataclasses.replace(card, shape=inputs.shape[1:])
        originals = originals.grouped(labels)
        return cls(card, inputs, labels, originals, rows_of(collection), identity_of(parts, labels))

    def describe(self) -> list[str]:
        """Says how the data was read, and what classes it has."""
        card, counts = self.card, np.bincount(self.labels)
        named = [f"{c} ({count:,})" for c, count in zip(card.classes, counts, strict=True)]
        if len(named) > _MOST_NAMED:
            rest = counts[_MOST_NAMED:]
            named[_MOST_NAMED:] = [f"{len(rest):,} more ({rest.min():,} to {rest.max():,})"]
        lines = [
            f"{card.name}: {len(self.labels):,} examples, read as {self._kind.how_read(card)}.",
            f"{len(counts):,} classes: {', '.join(named)}.",
        ]
        lines += self._on_groups()
        return lines + sorted({n for part in self.originals.parts for n in part.examples.notes})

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
        rows = self._rows(draw, kept)
        is_seen = self.originals.among(self.card, seen_by(bases))
        if "test" in self.given:  # Where the user's own splits overlap, that is only reported.
            is_seen &= ~self._is_learned(rows)
        # A card keeps its draw to name its fold, or so that `evaluate` can make that draw again.
        keeps_draw = "test" not in self.given and (folds > 0 or self._has_plain_groups)
        if is_seen[rows["test"]].any():
            rows, keeps_draw = self._rows_unseen(draw, kept, is_seen), False
            with_test = with_test and len(rows["test"]) > 0
        rows = self._limited(rows, sizes, cut.name, len(kept), data_seed)
        self._require_usable(rows, kept, with_test)

        learned = self.originals.hashes[np.append(rows["train"], rows["valid"])]
        card = dataclasses.replace(
            self.card,
            name=cut.name,
            classes=tuple(self.card.classes[i] for i in kept),
            permutation=cut.permute,
            rotation=cut.rotate,
            label=cut.label,
            text=cut.text,
            subset=bool(cut.classes),
            held_out=draw if keeps_draw else None,
            overlap=int(self._is_learned(rows)[rows["test"]].sum()),
            seen=np.unique(learned).tobytes(),
        )
        parts = tuple(dataclasses.replace(part, card=card) for part in self.originals.parts)
        originals = dataclasses.replace(self.originals, parts=parts, alteration=parts[0].alteration)

        def split(some: np.ndarray) -> Split:
            labels = np.searchsorted(kept, self.labels[some]).astype(np.int32)
            inputs = self._kind.transformed(card, self.inputs[some])
            return Split(inputs, labels, originals.take(some))

        return Dataset(card, *(split(rows[name]) for name in SPLITS))

    @property
    def _kind(self) -> type[InputKind]:
        return kinds.of(self.card)

    @property
    def _has_plain_groups(self) -> bool:
        """Whether the groups are those that `evaluate` assumes when it draws the splits again."""
        hashes, groups = self.originals.hashes, self.originals.groups
        plain = len(np.unique(hashes)) if self._kind.has_copies(self.card) else len(hashes)
        return len(np.unique(groups)) == plain

    def _on_groups(self) -> Iterator[str]:
        originals, count = self.originals, len(self.labels)
        if originals.named_groups.any():
            found = len(np.unique(originals.groups))
            yield f"With any near copies, they form {found:,} groups. No split divides a group."
        elif copies := count - len(np.unique(originals.groups)):
            yield f"Copies or near copies of other examples: {copies:,}. No split divides them."
        _, firsts, places = np.unique(originals.hashes, return_index=True, return_inverse=True)
        differs = self.labels != self.labels[firsts][places]
        differs &= originals.groups == originals.groups[firsts][places]
        if differs.any():
            row = int(differs.argmax())
            first, second = originals.take(np.array([firsts[places[row]], row])).names
            yield (
                f"Copies with different labels: {differs.sum():,}, such as {first} and {second}."
            )

    def _is_learned(self, rows: Rows) -> np.ndarray:
        """Marks the groups that have an example for training or validation."""
        groups = self.originals.groups
        return np.isin(groups, groups[np.append(rows["train"], rows["valid"])])

    def _rows(self, draw: HeldOut, kept: list[int], seen: np.ndarray | None = None) -> Rows:
        try:
            rows = splitting.split_rows(
                self.given, self.labels, *draw[1:], groups=self.originals.groups, seen=seen
            )
        except UserError as error:
            raise UserError(f"{self.card.name}: {error}.") from error
        return {name: some[np.isin(self.labels[some], kept)] for name, some in rows.items()}

    def _rows_unseen(self, draw: HeldOut, kept: list[int], is_seen: np.ndarray) -> Rows:
        """Tests only on what is new to the bases, which may leave no test examples."""
        if draw.folds:
            raise UserError(
                f"A base has seen test examples of {self.card.name}, since folds test on all of "
                "them. Name the base by this data and not by its model file, so that both are "
                "split alike."
            )
        rows = self._rows(draw, kept, is_seen)
        return rows | {"test": rows["test"][~is_seen[rows["test"]]]}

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

    def _require_usable(self, rows: Rows, kept: list[int], with_test: bool) -> None:
        if len(missing := np.setdiff1d(kept, self.labels[rows["train"]])):
            raise UserError(
                f"{self.card.name}: the class {self.card.classes[missing[0]]!r} is missing from "
                f"the {len(rows['train']):,} training examples."
            )
        if with_test and not len(rows["test"]):
            raise UserError(
                f"{self.card.name} has too few examples to fill a test split. A class needs at "
                "least three, and one for each fold, where near copies and groups count as one."
            )


def in_order(collection: Mapping[str, Part]) -> dict[str, Part]:
    return {name: collection[name] for name in (UNSPLIT, *SPLITS) if name in collection}


def rows_of(collection: Mapping[str, Sized]) -> Rows:
    ends = np.cumsum([len(part) for part in collection.values()])
    return dict(zip(collection, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def labels_of(collection: Collection) -> np.ndarray:
    return np.concatenate([part.labels for part in collection.values() if part.labels is not None])


def identity_of(parts: Sequence[InputKind], labels: np.ndarray) -> str:
    """Identifies examples as they were given, whatever size they are scaled to."""

    def content(given: Listed) -> bytes:
        if isinstance(given, str):
            return given.encode(errors="replace")
        return given.read_bytes() if isinstance(given, Path) else given.tobytes()

    def checksums(inputs: np.ndarray | list[Listed]) -> str | list[int]:
        if isinstance(inputs, np.ndarray):
            return digest("", inputs)
        return [zlib.crc32(content(each)) for each in inputs]

    return digest([checksums(part.examples.inputs) for part in parts], labels)


def _decode(source: str, parts: Sequence[InputKind], room: float) -> tuple[np.ndarray, Originals]:
    """Returns the inputs of all splits as one array, and the examples as they were given."""
    count, arrays, chunks = sum(map(len, parts)), [], []
    with progress.bar(f"Reading {source}", count) as bar:
        for chunk in (chunk for part in parts for chunk in part.decoded()):
            examples.require_room(source, 2 * count * chunk.array[0].nbytes, room)
            arrays.append(chunk.array)
            chunks.append(chunk._replace(array=np.empty(0)))  # Joining frees each array in turn.
            bar.update(len(chunk.array))
    joined = parts[0].joined(arrays) if parts[0].card.shape else np.vstack(arrays)
    return joined, Originals.of(parts, chunks)
