"""Rough times and sizes in words, with no more digits than a guess deserves."""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(_rounded(seconds), 1):.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{_rounded(seconds / 3600):,g} h"


def size(count: float) -> str:
    """Of bytes."""
    return f"{_rounded(count / 1e6):,g} MB" if count < 0.995e9 else f"{_rounded(count / 1e9):,g} GB"


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
