"""Shows how far a long pass over examples has come."""

import sys
from typing import Never

import tqdm

_SILENT_SECONDS = 2.0
_SECONDS_BETWEEN_LOG_LINES = 10.0


def bar(action: str, total: int) -> "tqdm.tqdm[Never]":
    """Returns a bar on standard error, which a short pass never shows."""
    return tqdm.tqdm(
        desc=action,
        total=total,
        unit=" examples",
        delay=_SILENT_SECONDS,
        disable=total <= 1,  # Making a bar would be a good part of the time for one answer.
        mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
    )


def epochs(network: str) -> "tqdm.tqdm[Never]":
    """Returns a count of epochs, which only a terminal or a notebook shows."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm.tqdm(desc=network, unit=" epochs", delay=_SILENT_SECONDS, disable=not is_watched)
