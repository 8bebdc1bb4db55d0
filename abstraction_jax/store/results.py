"""`results.csv`: a row for each trained network. Every table is derived from these rows."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import MISSING
from pathlib import Path
from typing import Any

from abstraction_jax import files
from abstraction_jax.data.readers import spreadsheet
from abstraction_jax.errors import UserError
from abstraction_jax.models.stated_error import StatedError
from abstraction_jax.planning import controls
from abstraction_jax.planning.options import RECIPE, STYLE
from abstraction_jax.settings import parse
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.records import Result
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.recipe import Recipe


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """One trained network. `docs/reference.md` explains the columns. Errors are in percent."""

    task: str
    arch: str
    bases: str = ""
    method: str
    condition: str
    train_size: int
    valid_size: int
    test_size: int
    seed: int = 0
    repetition: int = 0
    trainable_params: int
    epochs: int
    best_epoch: int
    valid_error: float
    test_error: float = math.nan  # An empty cell, if there were no test examples.
    seconds: float
    model: str = ""
    table: str = ""
    majority_error: float
    balanced_error: float | None = None
    left_out: int = 0
    left_out_error: float | None = None
    independent: float = 0.0
    overlap: int = 0
    forgetting: float | None = None
    train_flops: int
    base_flops: int = 0
    trial: bool = False
    diverged: bool = False
    start: str = ""
    search_rates: str = ""
    best_bases: int = 0
    ewc_strength: float = 0.0
    network_settings: str = ""
    dead_units: str = ""
    first_gradient: str = ""
    gradient: str = ""
    zero_weights: float | None = None
    confidence: float | None = None
    far_confidence: float | None = None
    recipe: Recipe  # The file has a column for each setting of the recipe and of the style.
    data_seed: int = 0
    style: Style | None = None  # None on users' data.
    fold: int | None = None
    folds: int | None = None
    base_settings: str = ""
    run: str
    base_runs: str = ""
    data: str
    device: str = ""
    hardware: str = ""
    precision: str = ""
    versions: str = ""
    format: int = files.FORMAT

    def __getattr__(self, name: str) -> Any:
        """Lets every column be an attribute."""
        if name in RECIPE:
            return getattr(self.recipe, name)
        if name in STYLE:
            return getattr(self.style, name, False if STYLE[name].type is bool else None)
        raise AttributeError(name)

    @classmethod
    def from_cells(cls, cells: Mapping[str, Any]) -> "Row":
        style = Style.from_stored(cells) if cells.get("line_width") else None
        plain = {name: cell for name, cell in cells.items() if name in _FIELDS}
        return cls(**plain, recipe=Recipe.from_stored(cells), style=style)

    @property
    def cells(self) -> dict[str, Any]:
        cells = {name: getattr(self, name) for name in COLUMNS}
        return cells if self.test_size else cells | {"test_error": None}

    @property
    def scored(self) -> int:
        """The number of examples that `error` was measured on."""
        return self.test_size or self.left_out

    @property
    def scored_on(self) -> str:
        return "test" if self.test_size else "left-out"

    @property
    def stated(self) -> StatedError:
        source = "test" if self.test_size else "validation" if self.valid_size else "left out"
        independent = self.independent or self.scored
        return StatedError(self.error, source, self.scored, independent, self.overlap)

    @property
    def error(self) -> float:
        """The test error or, without test examples, the error of left-out answers."""
        return self.test_error if self.left_out_error is None else self.left_out_error

    @property
    def base_names(self) -> tuple[str, ...]:
        return tuple(sorted(filter(None, self.bases.split("+"))))

    def setting(self, name: str) -> Any:
        """Returns one of `SETTINGS`, or None for a learning rate that a search chose."""
        return None if name == "learning_rate" and self.search_rates else getattr(self, name)

    @property
    def offered_bases(self) -> str:
        """The bases as they were asked for, and not as they were chosen."""
        return f"the best {self.best_bases}" if self.best_bases else self.bases

    @property
    def asked_network(self) -> tuple[str, ...]:
        """Names the network without what the run chose for itself, which may vary with its data."""
        return self.method, "" if self.start else self.arch, self.offered_bases, self.base_settings

    @property
    def is_block(self) -> bool:
        return self.method == controls.BLOCK.name

    @property
    def is_scratch(self) -> bool:
        return self.method == controls.SCRATCH.name

    @property
    def is_control(self) -> bool:
        return not (self.is_block or self.is_scratch)

    @property
    def method_label(self) -> str:
        """The method, and which of its variants."""
        variant = controls.method(self.method).variant
        if not (variant and (value := getattr(self, variant))):
            return self.method
        if isinstance(value, str):
            return f"{self.method} on {value}"
        return f"{self.method}, {variant.removeprefix(f'{self.method}_')} {value:g}"

    @property
    def has_stimuli(self) -> bool:
        return self.style is not None


def _columns() -> dict[str, type]:
    columns: dict[str, type] = {}
    for name, field in _FIELDS.items():
        if nested := {"recipe": RECIPE, "style": STYLE}.get(name):
            columns |= {name: setting.type for name, setting in nested.items()}
        else:
            columns[name] = next(t for t in (str, bool, int, float) if field.type in (t, t | None))
    return columns


_FIELDS = {field.name: field for field in dataclasses.fields(Row)}
COLUMNS = _columns()
# Rows belong to the same study only if these columns are equal.
SETTINGS = (
    *("valid_size", "test_size", "seed", "fold", "folds"),
    *("network_settings", "search_rates", "best_bases", "ewc_strength"),
    *RECIPE,
    *STYLE,
)
# Cells of these columns may be empty, but a file that lacked the whole column would be misread.
_IN_EVERY_FORMAT = (
    *("bases", "seed", "repetition", "forgetting", "base_flops", "data_seed", "fold", "folds"),
    *("base_settings", "base_runs", "device", "format"),
)
_NUMBER_LISTS = ("search_rates", "dead_units", "first_gradient", "gradient")


def rows_of(results: Mapping[str, Result], store: Store) -> list[Row]:
    labels = store.labels()
    return in_order(_row(run, result, labels) for run, result in results.items())


def in_order(rows: Iterable[Row]) -> list[Row]:
    def key(row: Row) -> tuple[Any, ...]:
        names = (len(row.base_names), row.arch, row.task, row.bases, row.train_size)
        return (*names, row.fold or 0, row.seed, row.learning_rate, row.condition, row.repetition)

    return sorted(rows, key=key)


def _row(run: str, result: Result, labels: Mapping[str, list[str]]) -> Row:
    settled, history, inside = result.settled, result.history, result.inside
    task = settled.task
    changes = [old.after - old.before for old in result.old_tasks if not old.relearned]
    measures = ("zero_weights", "confidence", "far_confidence")
    percentages = {name: getattr(inside, name) for name in measures}
    # A closed form has no validation split. It leaves out its training examples in turn.
    validated = task.get("valid_size") or task["train_size"]
    scored = task.get("test_size") or result.left_out
    error = _percent(result.test_wrong, scored)
    cells = dict(
        task=task["name"],
        valid_size=task.get("valid_size", 0),
        arch=settled.arch,
        bases="+".join(result.bases),
        method=result.method,
        condition=result.condition,
        seed=settled.seed,
        repetition=settled.repetition,
        trainable_params=result.trainable_params,
        epochs=len(history.train_loss),
        best_epoch=history.best_epoch,
        valid_error=_percent(history.valid_wrong[history.best_epoch - 1], validated),
        test_size=task.get("test_size", 0),
        test_error=error if task.get("test_size") else math.nan,
        left_out=result.left_out,
        independent=result.independent,
        left_out_error=error if result.left_out else None,
        seconds=round(result.seconds, 3),
        model=f"runs/{run}/model.npz",
        table="+".join(labels.get(result.condition, ())),
        majority_error=_percent(result.majority_wrong, scored),
        balanced_error=result.balanced_error and round(result.balanced_error, 6),
        overlap=task.get("overlap", 0),
        forgetting=max(changes, key=abs, default=None),
        train_flops=result.operations["train"],
        base_flops=result.operations["bases"],
        trial=result.description.is_trial,
        diverged=history.diverged,
        start=result.start,
        search_rates=_spaced(result.search_rates, "g"),
        best_bases=settled.keep,
        ewc_strength=settled.ewc_strength,
        network_settings=" ".join(f"{name}={value}" for name, value in settled.network.items()),
        dead_units=_spaced(inside.dead, ".1f"),
        first_gradient=_spaced(inside.first_gradient, ".2e"),
        gradient=_spaced(inside.gradient, ".2e"),
        **{name: value and round(value, 2) for name, value in percentages.items()},
        base_settings=result.base_settings,
        run=run,
        base_runs="+".join(settled.bases),
        data=result.data,
    )
    return Row.from_cells(task | settled.recipe | result.environment | cells)


def _spaced(values: Iterable[float], form: str) -> str:
    return " ".join(format(value, form) for value in values)


def _percent(wrong: int, examples: int) -> float:
    return round(100 * wrong / (examples or 1), 6)


def merge(ours: Iterable[Row], others: Mapping[str, Iterable[Row]]) -> list[Row]:
    """Joins other files' rows to ours, and refuses different data. A run keeps its first row."""
    kept = {row.run: row for row in ours}
    seen = {n: (row.data, "the work directory") for row in kept.values() for n in _data_names(row)}
    for source, rows in others.items():
        for row in rows:
            if kept.setdefault(row.run, row).data == row.data and kept[row.run] is not row:
                continue
            for name in _data_names(row):
                data, first = seen.setdefault(name, (row.data, source))
                if data != row.data:
                    subject = f"{source} has" if source == first else f"{first} and {source} have"
                    raise UserError(
                        f"{subject} different data for {row.task} with the same settings (digests "
                        f"{data} and {row.data}), so those results cannot be merged."
                    )
    return in_order(kept.values())


def _data_names(row: Row) -> list[object]:
    """Returns keys for a row's data. Rows with a key in common must have the same data."""
    if not row.has_stimuli:
        return [row.run]
    # A GPU may draw slightly different images than a CPU, but one condition must not mix them.
    sizes, on_a_gpu = (row.train_size, row.valid_size, row.test_size), row.device.startswith("gpu")
    return [(row.task, sizes, row.style, on_a_gpu), row.condition]


def write(path: Path, rows: Iterable[Row]) -> None:
    files.write_csv(path, [list(COLUMNS), *(list(row.cells.values()) for row in rows)])


def read(path: Path) -> list[Row]:
    columns, cells = spreadsheet.read(path, COLUMNS)
    needed = [n for n, field in _FIELDS.items() if n in COLUMNS and field.default is MISSING]
    if lacking := [name for name in (*needed, *_IN_EVERY_FORMAT) if name not in columns]:
        raise UserError(f"{path} is not a results file: it lacks the column {lacking[0]}.")
    rows = []
    for number, row in cells.items():
        try:
            files.require_known_format(path, _typed("format", row.get("format", "0")))
            tested = ["test_error"] if row.get("test_size") != "0" else []
            if empty := [name for name in (*needed, *tested, "format") if name not in row]:
                raise UserError(f"{empty[0]} is empty.")
            typed = {name: _typed(name, row[name]) for name in COLUMNS if name in row}
            rows.append(Row.from_cells(typed))
        except UserError as error:
            raise UserError(f"{path}, row {number}: {error}") from error
    return rows


def require_no_other_columns(path: Path) -> None:
    if others := [name for name in spreadsheet.read(path, COLUMNS).columns if name not in COLUMNS]:
        raise UserError(f"Rewriting {path} would lose its column {others[0]}. Use a new --workdir.")


def _typed(name: str, cell: str) -> Any:
    if name in _NUMBER_LISTS:
        return _number_list(name, cell.replace(",", "."))
    kind = COLUMNS[name]
    if kind is int:
        value = spreadsheet.number(name, cell, int)
    else:  # These files never group thousands with a comma, so in a real number it marks decimals.
        value = parse(kind, name, cell.replace(",", ".") if kind is float else cell)
    if name.endswith("_error") and not 0 <= value <= 100:
        raise UserError(f"{name} is {value}, which is not a percentage.")
    if name.endswith("_size") and value < (0 if name in ("valid_size", "test_size") else 1):
        raise UserError(f"{name} is {value}.")
    return value


def _number_list(name: str, text: str) -> str:
    """Checks numbers that are divided by spaces. A gradient may be nan or inf."""
    try:
        list(map(float, text.split()))
    except ValueError as error:
        raise UserError(f"{name} must be numbers, not {text!r}.") from error
    return text
