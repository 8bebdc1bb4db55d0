"""Examples as the user gave them, for pretrained bases and for reports."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from abstraction_jax.data.kinds.contract import InputKind
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError

BY_ROW = ("rows", "hashes", "groups")  # The fields with an entry for each row.


@dataclasses.dataclass(frozen=True, eq=False)
class Originals:
    """Some rows of a data set. Nothing is decoded until an example is asked for.

    Attributes:
        parts: the whole data set. A work directory keeps all else, but not these.
        rows: places in `parts`, laid end to end.
        hashes: a uint64 for each row, which its copies share, whatever the task does to them.
        groups: a number for each row. Rows that share one stay on one side of every split.
        alteration: a hash of what the task does to an example before a base gets it, or 0.
        listed: the names of all rows, in place of `parts`.
    """

    parts: tuple[InputKind, ...]
    rows: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    alteration: int = 0
    listed: Sequence[str] = ()

    @classmethod
    def of(cls, part: InputKind) -> "Originals":
        hashes = np.concatenate([chunk.hashes for chunk in part.decoded()])
        return cls((part,), np.arange(len(part)), hashes, hashes, part.alteration)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray | slice) -> "Originals":
        some: dict[str, Any] = {name: getattr(self, name)[rows] for name in BY_ROW}
        return dataclasses.replace(self, **some)

    def joined(self, other: "Originals") -> "Originals":
        """Appends more rows of the same data set."""
        both = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in BY_ROW}
        return dataclasses.replace(self, **both)

    @property
    def names(self) -> list[str]:
        """The file name or row number of each example."""
        if not self.parts:
            return [self.listed[row] for row in self.rows.tolist()]
        if len(self.parts) == 1:
            return self.parts[0].examples.names_of(self.rows.tolist())
        found = map(self._find, range(len(self)))
        return [part.examples.names_of([place])[0] for part, place in found]

    @property
    def fingerprints(self) -> np.ndarray:
        """A uint64 for each row. A pretrained base gets the same input where they are equal."""
        return self.hashes ^ np.uint64(self.alteration)

    @property
    def digest(self) -> str:
        return digest([self.alteration, self.names], self.hashes, self.groups)

    def example(self, row: int) -> Any:
        """Returns what a pretrained base takes. Threads may share this."""
        part, place = self._find(row)
        original = part.original(place)
        # Its activations are stored under the hash of an earlier reading, which must still hold.
        alone = dataclasses.replace(part, examples=part.examples.take(np.array([place])))
        if next(alone.decoded()).hashes[0] != self.hashes[row]:
            (name,) = part.examples.names_of([place])
            raise UserError(f"The example {name} changed while it was being read. Try again.")
        return original

    def shown(self, row: int) -> bytes | str:
        part, place = self._find(row)
        return part.shown(place)

    def _find(self, row: int) -> tuple[InputKind, int]:
        place = int(self.rows[row])
        for part in self.parts:
            if place < len(part):
                return part, place
            place -= len(part)
        raise IndexError(row)
