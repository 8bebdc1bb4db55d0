"""The events that training sends to whatever shows its progress."""

from collections.abc import Callable
from typing import NamedTuple


class Note(NamedTuple):
    text: str


class Workload(NamedTuple):
    """The operations that a group is expected to take."""

    setup: float  # For data, activations, compiling and saving.
    epoch: float  # For an epoch of all its members.
    epochs: int  # A guess, since training stops early.

    @property
    def total(self) -> float:
        return self.setup + self.epochs * self.epoch


class Planned(NamedTuple):
    """The groups that will train, in the order of their priority."""

    names: dict[str, str]
    workloads: dict[str, Workload]
    workers: int


class EpochDone(NamedTuple):
    group: str
    epoch: int
    scores: dict[int, dict[str, float]]  # For each repetition that took part in this epoch.
    epochs_left: int  # A lower bound, summed over the members. It is 0 once all have stopped.
    valid_error: float  # The mean of the members' best errors, in percent.


class Ended(NamedTuple):
    group: str
    failure: str = ""


Event = Note | Planned | EpochDone | Ended
Listener = Callable[[Event], None]


def to_all(*listeners: Listener) -> Listener:
    def tell(event: Event) -> None:
        for listener in listeners:
            listener(event)

    return tell
