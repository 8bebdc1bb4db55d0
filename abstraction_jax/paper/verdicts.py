"""The verdict on a comparison, which may be undecided, and how verdicts combine."""

import enum
from collections.abc import Iterable

from abstraction_jax.report.statistics import Estimate


class Verdict(enum.Enum):
    HOLDS = "reproduced"
    FAILS = "not reproduced"
    TOO_CLOSE = "too close to call"
    NOT_RUN = "not yet run"

    def __invert__(self) -> "Verdict":
        return {Verdict.HOLDS: Verdict.FAILS, Verdict.FAILS: Verdict.HOLDS}.get(self, self)


def at_most(left: Estimate | None, right: Estimate | None, tie: float = 0.0) -> Verdict:
    """Holds or fails only if the whole 95% interval of the difference is on one side of `tie`."""
    if left is None or right is None:
        return Verdict.NOT_RUN
    low, high = (left - right).interval()
    return Verdict.HOLDS if high <= tie else Verdict.FAILS if low > tie else Verdict.TOO_CLOSE


def at_least(count: int, verdicts: Iterable[Verdict]) -> Verdict:
    """Decides as soon as the open verdicts could no longer change the outcome."""
    verdicts = list(verdicts)
    if verdicts.count(Verdict.HOLDS) >= count:
        return Verdict.HOLDS
    if len(verdicts) - verdicts.count(Verdict.FAILS) < count:
        return Verdict.FAILS
    return Verdict.NOT_RUN if Verdict.NOT_RUN in verdicts else Verdict.TOO_CLOSE


def every(verdicts: Iterable[Verdict]) -> Verdict:
    verdicts = list(verdicts)
    return at_least(len(verdicts), verdicts)
