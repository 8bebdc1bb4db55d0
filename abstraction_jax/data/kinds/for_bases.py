"""What texts and sounds share: only pretrained bases read them, so they have no array."""

import abc
import concurrent.futures
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import Examples, require_size
from abstraction_jax.data.kinds.contract import InputKind, Reading
from abstraction_jax.data.readers.decoding import EXAMPLES_IN_A_CHUNK, Decoded
from abstraction_jax.errors import UserError


class ForBases(InputKind):
    THREADS: ClassVar[int] = 1

    @abc.abstractmethod
    def hashed(self, row: int) -> tuple[Any, int]:
        """Reads an example once, for both its original and its hash."""

    @staticmethod
    @abc.abstractmethod
    def signature(original: Any) -> np.ndarray:
        """Returns a short vector that points almost the same way for near copies."""

    def require_within_limit(self) -> None:
        """Refuses an example that is too long, without decoding any."""

    @classmethod
    def card_of(cls, blank: TaskCard, parts: list[Examples], how: Reading) -> TaskCard | None:
        if parts[0].kind != cls.NAME:
            return None
        if cls.NAME not in how.kinds:
            others = f" Its bases take {' and '.join(sorted(how.kinds))}." if how.kinds else ""
            raise UserError(
                f"{blank.name} holds {cls.NAME}, which only a pretrained base for {cls.NAME} can "
                f'read.{others} Give --bases=auto, or in Python bases="auto".'
            )
        for name in ("image_size", "pixel_max", "read_as"):
            if getattr(how, name):
                raise UserError(f"{blank.name} holds {cls.NAME}, so {name} would be ignored.")
        require_size(blank.name, sum(map(len, parts)), 0)
        return dataclasses.replace(blank, kind=cls.NAME)

    @classmethod
    def checked(cls, card: TaskCard, examples: Examples, pixel_max: float | None = None) -> Self:
        if examples.kind != cls.NAME:
            raise UserError(cls.mismatch(card, examples, examples.kind or "numbers"))
        part = cls(card, examples)
        part.require_within_limit()
        return part

    def decoded(self, with_hashes: bool = True) -> Iterator[Decoded]:
        def summary(row: int) -> tuple[int, np.ndarray]:
            original, hashed = self.hashed(row)
            vector = self.signature(original)
            return hashed, vector / max(np.abs(vector).max(), 1e-12)

        with concurrent.futures.ThreadPoolExecutor(self.THREADS) as pool:
            for start in range(0, len(self), EXAMPLES_IN_A_CHUNK):
                rows = range(start, min(start + EXAMPLES_IN_A_CHUNK, len(self)))
                found = pool.map(summary, rows) if self.THREADS > 1 else map(summary, rows)
                hashes, signatures = zip(*found, strict=True)
                nothing = np.empty((len(rows), 0), np.uint8)
                yield Decoded(nothing, np.array(hashes, np.uint64), np.array(signatures, "f2"))

    def original(self, row: int) -> Any:
        return self.hashed(row)[0]

    @staticmethod
    def describe(card: TaskCard) -> str:
        return card.kind

    @staticmethod
    def transformed(card: TaskCard, array: np.ndarray) -> np.ndarray:
        if card.rotation or card.permutation is not None:
            raise UserError(f"{card.name} has {card.kind}, which cannot be rotated or permuted.")
        return array
