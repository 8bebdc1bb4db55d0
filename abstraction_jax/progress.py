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
        mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
    )
