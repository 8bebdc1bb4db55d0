"""The time left for a whole command. It begins as a forecast, and learns the real pace."""

from abstraction_jax.execution.events import EpochDone, Planned
from abstraction_jax.execution.forecast import wall_seconds

# The forecast's own pace counts for as much as this many seconds of observing.
_TRUST_SECONDS = 10.0


class TimeLeft:
    def __init__(self, plan: Planned) -> None:
        self._workers = plan.workers
        self._left = dict(plan.expected)
        self._done = dict.fromkeys(plan.expected, 0.0)  # In the forecast's seconds.

    def epoch_done(self, event: EpochDone) -> None:
        """Early stopping makes the epochs to come a guess, but never fewer than are certain."""
        old, members = self._left[event.group], len(event.scores)
        self._done[event.group] += old.fixed + members * old.epoch
        likely = old.epochs - event.epoch if event.epochs_left else 0
        further = max(likely, event.epochs_left / members)
        self._left[event.group] = old._replace(
            fixed=0, members=members, epochs=event.epoch + further, epochs_done=event.epoch
        )

    def ended(self, group: str, failed: bool) -> None:
        old = self._left[group]
        self._done[group] += 0 if failed else old.fixed
        self._left[group] = old._replace(fixed=0, members=0)

    def seconds(self, elapsed: float) -> float:
        whole = {g: e._replace(fixed=e.fixed + self._done[g]) for g, e in self._left.items()}
        left = wall_seconds(self._left, self._workers)
        done = wall_seconds(whole, self._workers) - left
        # Work beside the longest chain shortens nothing, and still shows the pace.
        done = max(done, sum(self._done.values()) / self._workers)
        return left * (elapsed + _TRUST_SECONDS) / (done + _TRUST_SECONDS)
