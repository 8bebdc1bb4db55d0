"""Examples as the user gave them, for pretrained bases and for reports."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from abstraction_jax.data import groups, kinds
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.kinds.contract import InputKind
from abstraction_jax.data.readers.decoding import Decoded
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError

# These fields have an entry for each row.
BY_ROW = ("rows", "hashes", "signatures", "named_groups", "groups")


@dataclasses.dataclass(frozen=True, eq=False)
class Originals:
    """Some rows of a data set. Nothing is decoded until an example is asked for.

    Attributes:
        parts: the whole data set. A work directory keeps all else, but not these.
        rows: places in `parts`, laid end to end.
        hashes: a uint64 for each row, which its copies share, whatever the task does to them.
        signatures: short vectors, which are alike for near copies.
        named_groups: a hash of the group that the user put each row in, or 0.
        groups: a number for each row. Rows that share one stay on one side of every split.
        alteration: a hash of what the task does to an example before a base gets it, or 0.
        listed: the names of all rows, in place of `parts`.
    """

    parts: tuple[InputKind, ...]
    rows: np.ndarray
    hashes: np.ndarray
    signatures: np.ndarray
    named_groups: np.ndarray
    groups: np.ndarray
    alteration: int = 0
    listed: Sequence[str] = ()

    @classmethod
    def of(
        cls, parts: Sequence[InputKind], chunks: Sequence[Decoded], start: int = 0
    ) -> "Originals":
        """Takes what was decoded of the rows from `start` on. Each is a group of its own."""
        hashes = np.concatenate([chunk.hashes for chunk in chunks])
        signatures = np.concatenate([chunk.signatures for chunk in chunks])
        rows, named = start + np.arange(len(hashes)), np.zeros(len(hashes), np.uint64)
        return cls(tuple(parts), rows, hashes, signatures, named, rows, parts[0].alteration)

    @classmethod
    def of_whole(cls, part: InputKind) -> "Originals":
        return cls.of([part], list(part.decoded()))

    def grouped(self, labels: np.ndarray) -> "Originals":
        """Finds the groups, among all the rows of a data set."""
        named = np.concatenate([groups.named_in(part.examples) for part in self.parts])
        found = groups.find(self.parts[0].card, self.hashes, self.signatures, labels, named)
        return dataclasses.replace(self, named_groups=named, groups=found)

    def among(self, card: TaskCard, hashes: np.ndarray) -> np.ndarray:
        """Marks the groups in which a row has one of `hashes`, and not by chance."""
        found = np.isin(self.hashes, hashes)
        if found.any():
            found &= kinds.of(card).distinctive(card, self.signatures)
        return np.isin(self.groups, self.groups[found])

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray | slice) -> "Originals":
        some: dict[str, Any] = {name: getattr(self, name)[rows] for name in BY_ROW}
        return dataclasses.replace(self, **some)

    def joined(self, other: "Originals") -> "Originals":
        """Appends more rows of the same data set."""
        both: dict[str, Any] = {
            n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in BY_ROW
        }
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
        original, hashed = part.hashed(place)
        # Its activations are stored under the hash of an earlier reading, which must still hold.
        if hashed != int(self.hashes[row]):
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
