"""Joins the results of several machines, unless they were measured on different data."""

from collections.abc import Mapping, Sequence

from abstraction_jax.errors import UserError
from abstraction_jax.planning.options import STYLE
from abstraction_jax.store.results import Row, in_order


def merge(sources: Mapping[str, Sequence[Row]]) -> list[Row]:
    """Joins the rows of several files. Of two results for one run, the first stands."""
    kept: dict[str, Row] = {}
    data_seen: dict[object, tuple[str, str]] = {}
    for source, rows in sources.items():
        for row in rows:
            data, first_source = data_seen.setdefault(_data_name(row), (row.data, source))
            if data != row.data and source != first_source:
                raise _conflict(f"{first_source} and {source} have", row, data)
            kept.setdefault(row.run, row)
    return in_order(kept.values())


def require_consistent(source: str, rows: Sequence[Row]) -> None:
    """Refuses one file that joins those of machines with different data."""
    data_seen: dict[object, str] = {}
    for row in rows:
        if (data := data_seen.setdefault(_data_name(row), row.data)) != row.data:
            raise _conflict(f"{source} has", row, data)


def _data_name(row: Row) -> object:
    """The name and settings of a stimulus task should fix its images, on any machine."""
    settings = (getattr(row, name) for name in ("train_size", "valid_size", "test_size", *STYLE))
    return (row.task, *settings) if row.has_stimuli else row.run


def _conflict(subject: str, row: Row, other_data: str) -> UserError:
    return UserError(
        f"{subject} different data for {row.task} with the same settings (digests {other_data} and "
        f"{row.data}), so those results cannot be merged."
    )
