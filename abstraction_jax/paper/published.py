"""The paper's list of experiments, and the values that it published."""

import functools
from typing import Any, NamedTuple

from abstraction_jax import shipped
from abstraction_jax.data.readers import spreadsheet
from abstraction_jax.errors import UserError
from abstraction_jax.report.conditions import summarise
from abstraction_jax.store.results import Row

_ERRORS = ("mean", "best", "worst")


class Key(NamedTuple):
    """One of the paper's conditions."""

    arch: str
    task: str
    bases: tuple[str, ...]
    train_size: int


def key_of(row: Row) -> Key:
    return Key(row.arch, row.task, row.base_names, row.train_size)


@functools.cache
def tables() -> dict[Key, int]:
    """Returns the number of the table that each condition stands in."""
    return {key: row["table"] for key, row in _conditions().items()}


def keys(*numbers: int, arch: str | None = None, task: str | None = None) -> list[Key]:
    """Returns the conditions of some tables, or those of them with one architecture or task."""
    return [
        key
        for key, table in tables().items()
        if table in numbers and arch in (None, key.arch) and task in (None, key.task)
    ]


@functools.cache
def errors() -> dict[Key, tuple[float, ...]]:
    """Returns the mean error, then any best and worst, of the conditions for which we have one."""
    known = ((key, row) for key, row in _conditions().items() if "mean" in row)
    return {key: tuple(row[name] for name in _ERRORS if name in row) for key, row in known}


def summary(key: Key) -> str:
    known = errors().get(key, ())
    return summarise(*known) if len(known) > 1 else "".join(f"{mean:.1f}" for mean in known)


def _conditions() -> dict[Key, dict[str, Any]]:
    """Users may add values to this file in a spreadsheet, so it is read like any file of theirs."""
    path, found = shipped.folder("third_party") / "published_errors.csv", {}
    for number, cells in spreadsheet.read(path, ("table", *Key._fields, *_ERRORS)).rows.items():
        given = _ERRORS if "best" in cells or "worst" in cells else cells.keys() & {"mean"}
        kinds = {"table": int, "train_size": int} | dict.fromkeys(given, float)
        try:
            row = {n: spreadsheet.number(n, cells.get(n, ""), kind) for n, kind in kinds.items()}
        except UserError as error:
            raise UserError(f"{path}, row {number}: {error}") from error
        bases = tuple(sorted(filter(None, cells.get("bases", "").split("+"))))
        found[Key(cells.get("arch", ""), cells.get("task", ""), bases, row["train_size"])] = row
    return found
