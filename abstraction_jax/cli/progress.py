"""Shows training: a bar with the time left on a terminal, and plain lines in a log."""

import time
from typing import Never, TextIO

import tqdm

from abstraction_jax.execution.events import Ended, EpochDone, Event, Note, Planned

_SECONDS_BETWEEN_LOG_LINES = 15.0


class Progress:
    """A listener. Early stopping makes the time left a guess, which is revised every epoch."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._bar: tqdm.tqdm[Never] | None = None
        self._plan = Planned({}, {}, {})
        self._work_done = 0.0
        self._epochs_left: dict[str, float] = {}
        self._latest: dict[str, EpochDone] = {}
        self._logged_at: dict[str, float] = {}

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
        self._plan, self._epochs_left = plan, dict(plan.epochs)
        self._say(f"Networks to train: {len(plan.names)}.")
        if self._stream.isatty():
            layout = "{percentage:3.0f}%|{bar:12}| {elapsed}, about {remaining} left{postfix}"
            self._bar = tqdm.tqdm(
                total=1,
                file=self._stream,
                bar_format=layout,
                leave=False,
                smoothing=0,
                dynamic_ncols=True,
            )

    def _epoch(self, event: EpochDone) -> None:
        group, now = event.group, time.monotonic()
        self._latest[group] = event
        self._work_done += len(event.scores) * self._plan.epoch_work[group]
        guess = self._epochs_left[group] - len(event.scores)
        self._epochs_left[group] = max(guess, event.epochs_left) if event.epochs_left else 0
        due = now - self._logged_at.get(group, float("-inf")) >= _SECONDS_BETWEEN_LOG_LINES
        if self._bar is None and due and event.epochs_left:
            self._logged_at[group] = now
            self._say(f"{self._plan.names[group]}: {_state(event)}.")

    def _end(self, event: Ended) -> None:
        del self._epochs_left[event.group]
        latest, total = self._latest.pop(event.group, None), len(self._plan.names)
        outcome = "failed" if event.failure else f"done at {_state(latest)}" if latest else "done"
        count = f"[{total - len(self._epochs_left)}/{total}]"
        self._say(f"{count} {self._plan.names[event.group]}: {outcome}.")

    def _redraw(self) -> None:
        if self._bar is not None:
            left = sum(n * self._plan.epoch_work[group] for group, n in self._epochs_left.items())
            self._bar.n = self._work_done / ((self._work_done + left) or 1)
            running = (
                f"{self._plan.names[group].partition(' over ')[0]}: epoch {event.epoch}"
                for group, event in self._latest.items()
            )
            self._bar.set_postfix_str("; ".join(running))

    def _say(self, text: str) -> None:
        stamp = "" if self._stream.isatty() else time.strftime("%H:%M:%S ")
        tqdm.tqdm.write(stamp + text, self._stream)
        self._stream.flush()


def _state(event: EpochDone) -> str:
    return f"epoch {event.epoch}, best validation error {event.valid_error:.2f}%"
