"""What training reports as it goes. Whoever shows progress listens to these."""

from collections.abc import Callable
from typing import NamedTuple


class Note(NamedTuple):
    text: str


class Expected(NamedTuple):
    """What a group has left to do. Times are seconds on the reference core."""

    fixed: float  # Data, activations, compiling and recording.
    epoch: float  # Of one member.
    epochs: float  # A guess, since training stops early.
    members: int
    after: tuple[str, ...] = ()  # The groups that it waits for.
    epochs_done: int = 0

    @property
    def seconds(self) -> float:
        return self.fixed + self.members * (self.epochs - self.epochs_done) * self.epoch


class Planned(NamedTuple):
    """The groups that will train, in the order of their priority."""

    names: dict[str, str]
    expected: dict[str, Expected]
    workers: int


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
