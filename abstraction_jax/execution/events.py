"""What training reports as it goes. Whoever shows progress listens to these."""

from collections.abc import Callable
from typing import NamedTuple


class Note(NamedTuple):
    text: str


class Planned(NamedTuple):
    """The groups that will train: for each, its name and the work of one network's epoch."""

    names: dict[str, str]
    epoch_work: dict[str, float]
    epochs: dict[str, float]  # A first guess, summed over the group's members.


class EpochDone(NamedTuple):
    group: str
    epoch: int
    scores: dict[int, dict[str, float]]  # For each repetition that took part in this epoch.
    epochs_left: int  # At least, summed over the members. 0 once all have stopped.
    valid_error: float  # The mean of the members' best, in percent.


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
