"""What a kind of input must be able to do. No other module asks which kind it has."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.readers.decoding import Decoded


class Reading(NamedTuple):
    """How a new data set is to be read. The first three are the user's settings.

    Attributes:
        with_array: whether one of our own columns will read the examples, and not only a base
            that takes them as they were given.
        columns: the names of the features that its bases were trained on.
        kinds: the kinds of input that its pretrained bases take.
    """

    image_size: int | None = None
    pixel_max: float | None = None
    read_as: str | None = None
    with_array: bool = True
    columns: tuple[str, ...] = ()
    kinds: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True, eq=False)
class InputKind(abc.ABC):
    """A subclass is a kind of input, and an instance holds examples of it that suit a task."""

    card: TaskCard
    examples: Examples

    NAME: ClassVar[str]
    IS_TABULAR: ClassVar[bool] = False  # Whether each value of its array has units of its own.
    FARTHEST_COPY: ClassVar[float] = 0.1  # One less the cosine between `comparable` vectors.

    @classmethod
    @abc.abstractmethod
    def card_of(cls, blank: TaskCard, parts: list[Examples], how: Reading) -> TaskCard | None:
        """Settles how a whole data set is read, or returns None if it is of another kind."""

    @classmethod
    @abc.abstractmethod
    def checked(cls, card: TaskCard, examples: Examples, pixel_max: float | None = None) -> Self:
        """Refuses, before any long work, examples that the task cannot take."""

    @abc.abstractmethod
    def decoded(self, with_hashes: bool = True) -> Iterator[Decoded]:
        """Yields a few examples at a time. Hashes and signatures may be blank unless asked for."""

    @abc.abstractmethod
    def original(self, row: int) -> Any:
        """Returns an example as a pretrained base takes it. Threads may share this."""

    @abc.abstractmethod
    def shown(self, row: int) -> bytes | str:
        """Returns an example for a report: a JPEG or MP3 file, or text."""

    @staticmethod
    @abc.abstractmethod
    def describe(card: TaskCard) -> str:
        """Names a task's inputs in a few words, such as "32x32 colour images"."""

    def hashed(self, row: int) -> tuple[Any, int]:
        """Returns an `original`, and the hash that `decoded` would give it now."""
        return self.original(row), int(next(self.take(np.array([row])).decoded()).hashes[0])

    @classmethod
    def how_read(cls, card: TaskCard) -> str:
        """As `describe`, with whatever was assumed of them and how to say otherwise."""
        return cls.describe(card)

    @staticmethod
    def advice(card: TaskCard) -> str:
        """Returns what to tell a user who gives no pretrained base."""
        return ""

    @staticmethod
    def has_copies(card: TaskCard) -> bool:
        """Tells whether an example that is given again is the same one, whatever it is like."""
        return True

    @staticmethod
    def distinctive(card: TaskCard, signatures: np.ndarray) -> np.ndarray:
        """Marks the examples of a data set that no other would equal by chance."""
        return np.ones(len(signatures), bool)

    @staticmethod
    def comparable(signatures: np.ndarray) -> np.ndarray:
        """Returns vectors that point almost the same way for near copies."""
        return signatures.astype(np.float32)

    # The rest is for a kind that can also become the array that our own columns take.

    @staticmethod
    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        """Joins what `decoded` gave for a whole data set."""
        return np.concatenate(arrays)

    @staticmethod
    def transformed(card: TaskCard, array: np.ndarray) -> np.ndarray:
        """Applies the task's rotation and permutation to what `decoded` gave."""
        return array

    def for_columns(self, array: np.ndarray) -> np.ndarray:
        """Returns what a trained column takes, given what `decoded` gave for new examples."""
        return self.transformed(self.card, array)

    @staticmethod
    def drawable(card: TaskCard) -> bool:
        """Tells whether the task's arrays, and weights of their shape, can be drawn as images."""
        return False

    @staticmethod
    def exported(card: TaskCard) -> tuple[str, dict[str, Any]]:
        """Returns that array's name in an ONNX export, and the steps that make it."""
        return "nothing", {}

    @property
    def alteration(self) -> int:
        """A hash of what the task does to an `original`, or 0 if that is nothing."""
        return 0

    def take(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, examples=self.examples.take(rows))

    def __len__(self) -> int:
        return len(self.examples)

    @classmethod
    def mismatch(cls, card: TaskCard, examples: Examples, found: str) -> str:
        wanted = cls.describe(card)
        return f"{examples.source} holds {found}, but the task {card.name} takes {wanted}."
