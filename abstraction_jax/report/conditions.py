"""Groups rows into conditions, whose repetitions alone may be averaged."""

import collections
import dataclasses
import statistics
from collections.abc import Iterable, Sequence

from abstraction_jax.models.stated_error import wilson_interval
from abstraction_jax.store.results import SETTINGS, Row


@dataclasses.dataclass(frozen=True)
class Condition:
    rows: tuple[Row, ...]

    @property
    def first(self) -> Row:
        return self.rows[0]

    @property
    def errors(self) -> list[float]:
        return [row.error for row in self.rows]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.errors, [row.scored for row in self.rows])

    @property
    def summary(self) -> str:
        if len(self.rows) == 1:
            return f"{self.mean:.1f}"
        return summarise(self.mean, min(self.errors), max(self.errors))

    @property
    def balanced(self) -> float | None:
        errors = [row.balanced_error for row in self.rows if row.balanced_error is not None]
        return statistics.fmean(errors) if errors else None

    @property
    def test_examples(self) -> int:
        """The number of scored examples in all its folds together."""
        return sum({row.fold: row.scored for row in self.rows}.values())

    @property
    def interval(self) -> tuple[float, float]:
        by_fold = {row.fold: row.stated.independent for row in self.rows}
        return wilson_interval(self.mean, sum(by_fold.values()))

    @property
    def shows_its_spread(self) -> bool:
        """Whether it has several repetitions, or needs none because no epochs are trained."""
        return len({row.repetition for row in self.rows}) > 1 or not self.first.epochs


def summarise(mean: float, best: float, worst: float) -> str:
    return f"{mean:.1f} ({best:.1f}-{worst:.1f})"


def group(rows: Iterable[Row]) -> list[Condition]:
    """Groups rows by condition, without trials, diverged runs and runs that have no score."""
    grouped = collections.defaultdict(list)
    for row in rows:
        if row.scored and not (row.trial or row.diverged):
            grouped[row.condition].append(row)
    return [Condition(tuple(repetitions)) for repetitions in grouped.values()]


def diverged(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.diverged and not row.trial]


def pooled(rows: Iterable[Row]) -> list[Condition]:
    """As `group`, with the folds of each cross-validation as one condition."""
    return [joined(folds) for folds in by_experiment(group(rows))]


def joined(folds: Sequence[Condition]) -> Condition:
    return Condition(tuple(row for fold in folds for row in fold.rows))


def by_experiment(conditions: Iterable[Condition]) -> list[list[Condition]]:
    """Gathers the folds of each cross-validation, in order. Any other condition stands alone."""
    # Sizes, and the defaults that follow from them, differ a little from fold to fold.
    by_fold = ("fold", "valid_size", "test_size", "patience", "max_epochs", "rate_decay")
    gathered = collections.defaultdict(list)
    for condition in conditions:
        row = condition.first
        settings = (row.setting(name) for name in SETTINGS if name not in by_fold)
        key = (row.task, row.asked_network, *settings) if row.fold else row.condition
        gathered[key].append(condition)
    experiments = []
    for folds in gathered.values():
        # If a fold comes twice, these are several experiments that differ in size or patience.
        is_one = len({fold.first.fold for fold in folds}) == len(folds)
        folds.sort(key=lambda fold: fold.first.fold or 0)
        experiments += [folds] if is_one else [[fold] for fold in folds]
    return experiments


def differences(conditions: Sequence[Condition]) -> list[str]:
    """Returns, for each condition, the settings that set it apart from others of its name.

    Where no setting does, the digest of the data or of the condition stands in.
    """

    def name(row: Row) -> tuple[object, ...]:
        return row.task, row.method, row.arch, row.bases, row.train_size

    namesakes = collections.defaultdict(list)
    for condition in conditions:
        namesakes[name(condition.first)].append(condition.first)

    def describe(rows: list[Row]) -> dict[str, str]:
        def texts(names: Sequence[str]) -> dict[str, str]:
            varying = [n for n in names if len({row.setting(n) for row in rows}) > 1]
            return {row.condition: _described(row, varying) for row in rows}

        named = (*SETTINGS, "base_settings")
        for names in (named, (*named, "data")):
            if len(set(texts(names).values())) == len(rows):
                return texts(names)
        return texts((*named, "condition"))

    described = {key: text for rows in namesakes.values() for key, text in describe(rows).items()}
    return [described[condition.first.condition].strip() for condition in conditions]


def _described(row: Row, names: Sequence[str]) -> str:
    """If several settings differ, a row names only those that are not off or zero in it."""
    shown = [name for name in names if row.setting(name) or len(names) == 1]
    texts = (row.setting(n) if n.endswith("_settings") else f"{n}={row.setting(n)}" for n in shown)
    return " ".join(texts)
