"""The exceptions that mean "fix the input", as opposed to a fault in the program."""

import difflib
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """A problem that the user can fix. The command line prints it without a traceback."""


class DamagedInputError(UserError):
    """Some inputs cannot be read. From `predict`, `answered` is its answer for all the others."""

    answered: Any = None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a sentence naming the known word that `word` may be a slip for, or nothing."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Refuses a setting outside [low, high], and NaN."""
    if not low <= value <= high:
        raise UserError(f"{name} must be between {low:,} and {high:,}, not {value:,}.")
