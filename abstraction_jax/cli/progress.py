"""Shows training and the time left: as a bar on a terminal, and as plain lines in a log."""

import time
from collections.abc import Callable
from typing import Never, TextIO

import tqdm

from abstraction_jax import wording
from abstraction_jax.execution.events import Ended, EpochDone, Event, Note, Planned
from abstraction_jax.execution.forecast import of_busiest_worker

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
        self._plan, self._names, self._began = plan, plan.names, self._clock()
        self._done = dict.fromkeys(plan.names, 0.0)  # Both count operations, for each group.
        self._left = {group: work.total for group, work in plan.workloads.items()}
        self._say(f"Networks to train: {len(plan.names)}.")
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
        work = self._plan.workloads[group]
        self._done[group] = (self._done[group] or work.setup) + work.epoch
        certain = event.epochs_left / len(event.scores)
        self._left[group] = work.epoch * max(work.epochs - event.epoch, certain)
        due = now - self._logged_at.get(group, float("-inf")) >= _SECONDS_BETWEEN_LOG_LINES
        if self._bar is None and due and event.epochs_left:
            self._logged_at[group] = now
            self._say(f"{self._names[group]}: {_state(event)}.{self._outlook()}")

    def _end(self, event: Ended) -> None:
        self._ended += 1
        self._left[event.group] = 0
        if not (event.failure or self._done[event.group]):  # It needed no epochs.
            self._done[event.group] = self._plan.workloads[event.group].setup
        latest, count = self._latest.pop(event.group, None), f"[{self._ended}/{len(self._names)}]"
        outcome = "failed" if event.failure else f"done at {_state(latest)}" if latest else "done"
        self._say(f"{count} {self._names[event.group]}: {outcome}.{self._outlook()}")

    def _time_left(self) -> tuple[float, str]:
        """Returns the fraction of the work that is done, and the time for the rest at this pace."""
        done, left = (
            of_busiest_worker(operations.values(), self._plan.workers)
            for operations in (self._done, self._left)
        )
        if not done:
            return 0.0, ""
        return done / (done + left), wording.duration((self._clock() - self._began) * left / done)

    def _outlook(self) -> str:
        _, left = self._time_left()
        if not left or self._stream.isatty() or self._ended == len(self._names):
            return ""
        return f" About {left} left in all."

    def _redraw(self) -> None:
        if self._bar is None or (now := self._clock()) - self._drawn_at < _SECONDS_BETWEEN_REDRAWS:
            return
        self._drawn_at = now
        self._bar.n, left = self._time_left()
        self._bar.set_description_str(f"about {left} left" if left else "starting", refresh=False)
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
