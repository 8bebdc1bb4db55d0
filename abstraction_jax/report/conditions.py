"""Groups rows into conditions, whose repetitions alone may be averaged."""

import collections
import dataclasses
import statistics
from collections.abc import Iterable, Sequence

from abstraction_jax.experiments.results import SETTINGS, Row


@dataclasses.dataclass(frozen=True)
class Condition:
    rows: tuple[Row, ...]

    @property
    def first(self) -> Row:
        return self.rows[0]

    @property
    def errors(self) -> list[float]:
        return [row.test_error for row in self.rows]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.errors)

    @property
    def summary(self) -> str:
        return summarise(self.mean, min(self.errors), max(self.errors))


def summarise(mean: float, best: float, worst: float) -> str:
    return f"{mean:.1f} ({best:.1f}-{worst:.1f})"


def group(rows: Iterable[Row]) -> list[Condition]:
    grouped = collections.defaultdict(list)
    for row in rows:
        grouped[row.condition].append(row)
    return [Condition(tuple(repetitions)) for repetitions in grouped.values()]


def differences(conditions: Sequence[Condition]) -> list[str]:
    """Returns, for each condition, the settings that set it apart from others of its name."""

    def name(row: Row) -> tuple[object, ...]:
        return row.task, row.arch, row.bases, row.train_size

    namesakes = collections.defaultdict(list)
    for condition in conditions:
        namesakes[name(condition.first)].append(condition.first)

    def describe(rows: list[Row]) -> dict[str, str]:
        def texts(names: Sequence[str]) -> dict[str, str]:
            varying = [n for n in names if len({getattr(row, n) for row in rows}) > 1]
            return {row.condition: " ".join(_setting(row, n) for n in varying) for row in rows}

        named = (*SETTINGS, "base_settings")
        for names in (named, (*named, "data")):
            if len(set(texts(names).values())) == len(rows):
                return texts(names)
        return texts((*named, "condition"))

    described = {key: text for rows in namesakes.values() for key, text in describe(rows).items()}
    return [described[condition.first.condition].strip() for condition in conditions]


def _setting(row: Row, name: str) -> str:
    return row.base_settings if name == "base_settings" else f"{name}={getattr(row, name)}"
