"""Texts: strings, the cells of a table's column, and .txt files."""

import re
import string
import unicodedata
from pathlib import Path

import numpy as np

from abstraction_jax import files
from abstraction_jax.data.examples import TEXTS
from abstraction_jax.data.kinds.for_bases import ForBases
from abstraction_jax.data.pixels import short_digest
from abstraction_jax.errors import UserError

MAX_CHARACTERS = 100_000
_MOST_BYTES_A_CHARACTER = 4
_CHARACTERS_SHOWN = 400
_SIGNATURE_LENGTH = 128
_GRAM = 5  # Texts are compared by their runs of this many characters, which suits any script.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads any change to the highest bits.
_PUNCTUATION = re.compile(rf"[\s{re.escape(string.punctuation)}\u2000-\u206f\u3000-\u3003]+")
_INVISIBLE = re.compile(r"[\s\0\u200b-\u200f\u2060\ufeff]*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # Half of an emoji, as a cut by another program leaves.


class Texts(ForBases):
    """An original is a `str` in NFC, with plain newlines and no space around it."""

    NAME = TEXTS

    def require_within_limit(self) -> None:
        for row, given in enumerate(self.examples.inputs):
            size = given.stat().st_size if isinstance(given, Path) else len(str(given))
            is_huge = size > _MOST_BYTES_A_CHARACTER * MAX_CHARACTERS
            if is_huge or (size > MAX_CHARACTERS and len(self._text(row)) > MAX_CHARACTERS):
                raise UserError(
                    f"{self._where(row)} is too long. The limit is {MAX_CHARACTERS:,} characters."
                )

    def hashed(self, row: int) -> tuple[str, int]:
        text = self._text(row)
        if _INVISIBLE.fullmatch(text):
            raise UserError(f"{self._where(row)} is an empty text.")
        return text, int.from_bytes(short_digest(text.encode()), "little")

    @staticmethod
    def signature(original: str) -> np.ndarray:
        """Adds up a random sign for each distinct run of characters (feature hashing)."""
        letters = _PUNCTUATION.sub("", original.casefold()) or original
        codes = np.frombuffer(letters.ljust(_GRAM).encode("utf-32-le"), "<u4")
        runs = np.zeros(len(codes) - _GRAM + 1, np.uint64)
        for offset in range(_GRAM):
            runs = (runs + codes[offset : offset + len(runs)]) * _MIXER
        highest = (np.unique(runs) >> 56).astype(int)
        signs = np.where(highest < _SIGNATURE_LENGTH, 1, -1)
        return np.bincount(highest % _SIGNATURE_LENGTH, signs, _SIGNATURE_LENGTH)

    def shown(self, row: int) -> str:
        text = self.original(row)
        return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]} [...]"

    def _text(self, row: int) -> str:
        given = self.examples.inputs[row]
        text = files.read_text(given) if isinstance(given, Path) else str(given)
        text = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", re.sub(r"\r\n?", "\n", text))
        return unicodedata.normalize("NFC", text).strip()

    def _where(self, row: int) -> str:
        given, (name,) = self.examples.inputs[row], self.examples.names_of([row])
        is_file = isinstance(given, Path)
        return str(given) if is_file else f"{self.examples.source}: example {name} (from 0)"
