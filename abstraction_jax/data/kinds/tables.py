"""Tables, whose examples are rows of numbers. An array that holds no pictures is read as one."""

import dataclasses
import math
import textwrap
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from abstraction_jax.data import arrays, pixels
from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.kinds.contract import InputKind, Reading
from abstraction_jax.data.readers.decoding import EXAMPLES_IN_A_CHUNK, Decoded
from abstraction_jax.errors import UserError

_CELLS_SHOWN = 6
_SIGNATURE_CELLS = 128
_FEWEST_CELLS_COMPARED = 16  # In fewer dimensions, different rows often lie close together.
_COINCIDENCE = 0.02  # A row is distinctive if fewer equal ones than this are expected by chance.


class Tables(InputKind):
    NAME = "tables"
    IS_TABULAR = True
    FARTHEST_COPY = 0.01

    @classmethod
    def card_of(cls, blank: TaskCard, parts: list[Examples], how: Reading) -> TaskCard:
        if how.image_size or how.pixel_max:
            ignored = "image_size" if how.image_size else "pixel_max"
            raise UserError(
                f"{blank.name} is read as features, so {ignored} would be ignored. Remove it, or "
                "if these are images, give read_as=images."
            )
        given = next(part.inputs for part in parts if isinstance(part.inputs, np.ndarray)).shape[1:]
        columns = parts[0].columns
        if set(map(arrays.column_key, columns)) == set(map(arrays.column_key, how.columns)):
            columns = how.columns  # A base reads its features by position.
        return dataclasses.replace(
            blank, kind=cls.NAME, shape=(math.prod(given),), columns=columns, array_shape=given
        )

    @classmethod
    def checked(cls, card: TaskCard, examples: Examples, pixel_max: float | None = None) -> Self:
        values = examples.inputs
        if not isinstance(values, np.ndarray):
            raise UserError(cls.mismatch(card, examples, str(examples.kind)))
        if card.columns and examples.columns and card.columns != examples.columns:
            values = values[:, arrays.places_of(examples.source, examples.columns, card.columns)]
        if values.shape[1:] not in (card.shape, card.array_shape):
            raise UserError(cls.mismatch(card, examples, f"inputs of shape {values.shape[1:]}"))
        rows = values.reshape(len(values), -1)
        return cls(card, dataclasses.replace(examples, inputs=rows, columns=card.columns))

    def decoded(self, with_hashes: bool = True) -> Iterator[Decoded]:
        for start in range(0, len(self), EXAMPLES_IN_A_CHUNK):
            given = self.examples.inputs[start : start + EXAMPLES_IN_A_CHUNK]
            rows = np.ascontiguousarray(given, np.float32)
            hashes = np.zeros(len(rows), np.uint64)
            if with_hashes:
                found = (pixels.short_digest(row.tobytes()) for row in rows)
                hashes = np.frombuffer(b"".join(found), "<u8")
            yield Decoded(rows, hashes, _signatures(rows))

    def original(self, row: int) -> np.ndarray:
        return np.asarray(self.examples.inputs[row], np.float32)

    def shown(self, row: int) -> str:
        values = self.original(row)
        cells = [f"{value:.4g}" for value in values[:_CELLS_SHOWN]]
        if self.card.columns:
            cells = [f"{name} {cell}" for name, cell in zip(self.card.columns, cells, strict=False)]
        return ", ".join(cells) + (", ..." if len(values) > _CELLS_SHOWN else "")

    @staticmethod
    def describe(card: TaskCard) -> str:
        if len(card.array_shape) > 1:
            return f"inputs of shape {card.array_shape}"
        return f"vectors of {card.shape[0]} features"

    @classmethod
    def how_read(cls, card: TaskCard) -> str:
        vectors = f"vectors of {card.shape[0]} features"
        if card.columns:
            names = textwrap.shorten(", ".join(card.columns), 200, placeholder=" ...")
            return f"{vectors} ({names})"
        if len(card.array_shape) > 1:
            return f"{vectors}, each flattened from {card.array_shape} (for images: read_as=images)"
        return vectors

    @staticmethod
    def has_copies(card: TaskCard) -> bool:
        """Two rows of a table may well agree, but two series or grids do not."""
        return len(card.array_shape) > 1

    @staticmethod
    def distinctive(card: TaskCard, signatures: np.ndarray) -> np.ndarray:
        """Judges a row's chance by how often each of its cells occurs in its column."""
        expected = np.full(len(signatures), float(len(signatures)))
        for column in () if Tables.has_copies(card) else signatures.T:
            _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
            expected *= counts[places] / len(column)
        return (expected < _COINCIDENCE) | Tables.has_copies(card)

    @staticmethod
    def comparable(signatures: np.ndarray) -> np.ndarray:
        if signatures.shape[1] < _FEWEST_CELLS_COMPARED or not len(signatures):
            return signatures[:, :0]
        offsets = signatures - signatures.mean(axis=0, dtype=np.float64)
        return (offsets / offsets.std(axis=0).clip(1e-30)).astype(np.float32)

    @staticmethod
    def transformed(card: TaskCard, array: np.ndarray) -> np.ndarray:
        if card.rotation:
            raise UserError(f"The task {card.name} has feature vectors, which cannot be rotated.")
        if card.permutation is None:
            return array
        return np.ascontiguousarray(pixels.permuted(array, card.permutation))

    @staticmethod
    def exported(card: TaskCard) -> tuple[str, dict[str, Any]]:
        return "features", {"columns": card.columns}


def _signatures(rows: np.ndarray) -> np.ndarray:
    """Shortens wide rows by adding cells up, so that every cell of a sparse row still counts."""
    width = min(rows.shape[1], _SIGNATURE_CELLS)
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % width)])
    return padded.reshape(len(rows), -1, width).sum(axis=1)
