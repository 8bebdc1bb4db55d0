"""Shows training and the time left: as a bar on a terminal, and as plain lines in a log."""

import time
from collections.abc import Callable
from typing import Never, TextIO

import tqdm

from abstraction_jax import wording
from abstraction_jax.cli.time_left import TimeLeft
from abstraction_jax.execution.events import Ended, EpochDone, Event, Note, Planned

_SECONDS_BETWEEN_LOG_LINES = 15.0
_SECONDS_BETWEEN_REDRAWS = 0.2


class ProgressDisplay:
    """Listens to the events of training, and shows them."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream, self._clock = stream, clock
        self._bar: tqdm.tqdm[Never] | None = None
        self._latest: dict[str, EpochDone] = {}
        self._logged_at: dict[str, float] = {}
        self._drawn_at = float("-inf")
        self._ended = 0

    def __call__(self, event: Event) -> None:
        match event:
            case Note(text):
                self._say(text)
            case Planned():
                self._begin(event)
            case EpochDone():
                self._epoch(event)
            case Ended():
                self._end(event)
        self._redraw()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _begin(self, plan: Planned) -> None:
        self._names, self._time_left, self._began = plan.names, TimeLeft(plan), self._clock()
        self._say(f"Networks to train: {len(plan.names)}.{self._outlook()}")
        if self._stream.isatty():
            self._bar = tqdm.tqdm(
                total=1,
                file=self._stream,
                bar_format="{percentage:3.0f}%|{bar:12}| {elapsed}, {desc}{postfix}",
                leave=False,
                dynamic_ncols=True,
            )

    def _epoch(self, event: EpochDone) -> None:
        group, now = event.group, self._clock()
        self._latest[group] = event
        self._time_left.epoch_done(event)
        due = now - self._logged_at.get(group, float("-inf")) >= _SECONDS_BETWEEN_LOG_LINES
        if self._bar is None and due and event.epochs_left:
            self._logged_at[group] = now
            self._say(f"{self._names[group]}: {_state(event)}.{self._outlook()}")

    def _end(self, event: Ended) -> None:
        self._ended += 1
        self._time_left.ended(event.group, bool(event.failure))
        latest, count = self._latest.pop(event.group, None), f"[{self._ended}/{len(self._names)}]"
        outcome = "failed" if event.failure else f"done at {_state(latest)}" if latest else "done"
        self._say(f"{count} {self._names[event.group]}: {outcome}.{self._outlook()}")

    def _outlook(self) -> str:
        if self._stream.isatty() or self._ended == len(self._names):
            return ""
        left = self._time_left.seconds(self._clock() - self._began)
        return f" About {wording.duration(left)} left in all."

    def _redraw(self) -> None:
        if self._bar is None or (now := self._clock()) - self._drawn_at < _SECONDS_BETWEEN_REDRAWS:
            return
        self._drawn_at, elapsed = now, now - self._began
        left = self._time_left.seconds(elapsed)
        self._bar.n = elapsed / ((elapsed + left) or 1)
        self._bar.set_description_str(f"about {wording.duration(left)} left", refresh=False)
        running = (
            f"{self._names[group].partition(' over ')[0]}: epoch {event.epoch}"
            for group, event in self._latest.items()
        )
        self._bar.set_postfix_str("; ".join(running))

    def _say(self, text: str) -> None:
        stamp = "" if self._stream.isatty() else time.strftime("%H:%M:%S ")
        tqdm.tqdm.write(stamp + text, self._stream)
        self._stream.flush()


def _state(event: EpochDone) -> str:
    return f"epoch {event.epoch}, best validation error {event.valid_error:.2f}%"
