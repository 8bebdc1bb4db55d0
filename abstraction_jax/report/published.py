"""The paper's list of experiments, and the values that it published."""

import csv
import functools
from typing import NamedTuple

from abstraction_jax import shipped
from abstraction_jax.experiments.results import Row
from abstraction_jax.report.conditions import summarise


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
    return {key: int(row["table"]) for key, row in _read("launch", "paper.csv").items()}


def keys(*numbers: int, arch: str | None = None, task: str | None = None) -> list[Key]:
    """Returns the conditions of some tables, or those of them with one architecture or task."""
    return [
        key
        for key, table in tables().items()
        if table in numbers and arch in (None, key.arch) and task in (None, key.task)
    ]


@functools.cache
def errors() -> dict[Key, tuple[float, ...]]:
    """Returns the mean, best and worst error of the conditions for which we have them."""
    rows = _read("third_party", "published_errors.csv").items()
    return {key: tuple(float(row[name]) for name in ("mean", "best", "worst")) for key, row in rows}


def summary(key: Key) -> str:
    return summarise(*errors()[key]) if key in errors() else ""


def _read(folder: str, name: str) -> dict[Key, dict[str, str]]:
    def key(row: dict[str, str]) -> Key:
        bases = tuple(sorted(filter(None, row["bases"].split("+"))))
        return Key(row["arch"], row["task"], bases, int(row["train_size"]))

    with (shipped.folder(folder) / name).open(newline="", encoding="utf-8") as file:
        return {key(row): row for row in csv.DictReader(file)}
