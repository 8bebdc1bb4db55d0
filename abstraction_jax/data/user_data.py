"""A user's labelled data set, and the tasks that are cut from it."""

import dataclasses
import zlib
from collections.abc import Mapping

import numpy as np

from abstraction_jax.data import preparing, splitting
from abstraction_jax.data.cuts import Cut
from abstraction_jax.data.dataset import SPLITS, Dataset, HeldOut, Label, Split, TaskCard
from abstraction_jax.data.examples import MAX_CLASSES, UNSPLIT, Collection
from abstraction_jax.data.originals import Originals, Rendering, contents_of
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError


@dataclasses.dataclass(frozen=True, eq=False)
class UserData:
    """All the examples of a data set, decoded, with the rows of the splits that it came in."""

    source: str
    inputs: np.ndarray
    labels: np.ndarray  # Positions in `classes`.
    classes: tuple[Label, ...]
    given: dict[str, np.ndarray]
    pixel_max: float | None
    identity: str
    originals: Originals

    @classmethod
    def decode(
        cls,
        source: str,
        collection: Collection,
        image_size: int | None = None,
        pixel_max: float | None = None,
    ) -> "UserData":
        if UNSPLIT not in collection and "train" not in collection:
            raise UserError(f"{source} has no training split, only {', '.join(collection)}.")
        parts = _in_order(collection)
        classes, labels = _number_classes(parts)
        if len(classes) > MAX_CLASSES:
            raise UserError(f"{source} has {len(classes):,} classes. The limit is {MAX_CLASSES:,}.")
        inputs, white = preparing.decode_together(parts.values(), image_size, pixel_max)
        contents = np.concatenate([contents_of(part, white or 1) for part in parts.values()])
        originals = Originals(tuple(parts.values()), np.arange(len(labels)), contents)
        identity = _digest(parts, labels)
        return cls(source, inputs, labels, classes, _rows(parts), white, identity, originals)

    def task(
        self,
        cut: Cut,
        sizes: Mapping[str, int],
        data_seed: int = 0,
        fold: int = 0,
        folds: int = 0,
        with_test: bool = True,
    ) -> Dataset:
        """Splits the whole data set and only then cuts it, so all its tasks share their splits."""
        kept = self._kept_classes(cut)
        try:
            rows = splitting.split_rows(self.given, self.labels, data_seed, fold, folds, with_test)
        except UserError as error:
            raise UserError(f"{self.source}: {error}.") from error
        rows = {name: some[np.isin(self.labels[some], kept)] for name, some in rows.items()}
        if "train" in sizes and "valid" not in sizes:
            # Few training examples must not come with thousands of labels to stop on.
            in_proportion = max(sizes["train"] // 4, len(kept))
            sizes = {**sizes, "valid": min(in_proportion, len(rows["valid"]))}
        for name, size in sizes.items():
            if size > len(rows[name]):
                raise UserError(
                    f"{name}_size is {size:,}, but {cut.name} has only {len(rows[name]):,} "
                    f"examples in that split."
                )
            rows[name] = splitting.stratified_order(rows[name], self.labels, data_seed)[:size]
        self._require_usable(rows, kept, SPLITS if with_test else SPLITS[:2])

        held_out = None
        if "test" not in self.given:
            held_out = HeldOut(self.identity, data_seed, fold, folds, with_test)
        card = TaskCard(
            cut.name,
            tuple(self.classes[i] for i in kept),
            self.inputs.shape[1:],
            self.pixel_max,
            cut.permute,
            cut.rotate,
            subset=bool(cut.classes),
            held_out=held_out,
        )

        rendering = Rendering(0, self.pixel_max or 1, cut.rotate, cut.permute, card.shape[:2])
        originals = dataclasses.replace(self.originals, rendering=rendering)

        def split(some: np.ndarray) -> Split:
            labels = np.searchsorted(kept, self.labels[some]).astype(np.int32)
            return Split(preparing.transform(card, self.inputs[some]), labels, originals.take(some))

        return Dataset(card, *(split(rows[name]) for name in SPLITS))

    def _kept_classes(self, cut: Cut) -> list[int]:
        names = [str(label) for label in self.classes]
        for name in cut.classes:
            if name not in names:
                raise UserError(
                    f"{self.source} has no class {name!r}. Its classes are {', '.join(names[:30])}."
                )
        kept = sorted(map(names.index, cut.classes or names))
        if len(kept) < 2:
            raise UserError(
                f"{self.source} gives only one class, {names[kept[0]]!r}. A task needs two or more."
            )
        return kept

    def _require_usable(
        self, rows: dict[str, np.ndarray], kept: list[int], needed: tuple[str, ...]
    ) -> None:
        if len(missing := np.setdiff1d(kept, self.labels[rows["train"]])):
            raise UserError(
                f"{self.source}: the class {self.classes[missing[0]]!r} is missing from the "
                f"{len(rows['train']):,} training examples."
            )
        for name in needed:
            if not len(rows[name]):
                raise UserError(
                    f"{self.source} has too few examples to fill a {name} split. A class needs at "
                    "least three, and one for each fold."
                )


def examples_to_score(
    card: TaskCard, collection: Collection, pixel_max: float | None
) -> tuple[Split, str]:
    """Returns the examples to score a task on, prepared for it, and which ones they are."""
    if "test" in collection:
        collection, which = {"test": collection["test"]}, "the test split"
    else:
        which = "all examples"
    parts = _in_order(collection)
    inputs = preparing.join([preparing.decode_for(card, p, pixel_max) for p in parts.values()])
    classes, labels = _number_classes(parts)
    rows = np.arange(len(labels))
    if card.held_out and card.held_out.with_test and card.held_out.source == _digest(parts, labels):
        rows = splitting.split_rows(_rows(parts), labels, *card.held_out[1:])["test"]
        which = "the test examples that its training held out"

    known = {str(label): position for position, label in enumerate(card.classes)}
    positions = np.array([known.get(str(label), -1) for label in classes], np.int32)[labels[rows]]
    if (positions < 0).all() or ((positions < 0).any() and not card.subset):
        raise UserError(
            f"{next(iter(parts.values())).source} has the class "
            f"{classes[labels[rows][positions.argmin()]]!r}, which the task {card.name} lacks. "
            f"Its classes are {', '.join(list(known)[:30])}."
        )
    rows, positions = rows[positions >= 0], positions[positions >= 0]
    return Split(preparing.transform(card, inputs[rows]), positions), which


def _in_order(collection: Collection) -> Collection:
    return {name: collection[name] for name in (UNSPLIT, *SPLITS) if name in collection}


def _rows(parts: Collection) -> dict[str, np.ndarray]:
    ends = np.cumsum([len(part.inputs) for part in parts.values()])
    return dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def _number_classes(parts: Collection) -> tuple[tuple[Label, ...], np.ndarray]:
    """Returns the sorted classes, and each label's position among them."""
    labels = np.concatenate([part.labels for part in parts.values() if part.labels is not None])
    classes, positions = np.unique(labels, return_inverse=True)
    return tuple(classes.tolist()), positions.astype(np.int32)


def _digest(parts: Collection, labels: np.ndarray) -> str:
    """Identifies examples as they were given, whatever size they are scaled to."""
    contents = [
        digest("", part.inputs)
        if isinstance(part.inputs, np.ndarray)
        else [zlib.crc32(path.read_bytes()) for path in part.inputs]
        for part in parts.values()
    ]
    return digest(contents, labels)
