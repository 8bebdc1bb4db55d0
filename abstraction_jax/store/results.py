"""`results.csv`: a row for each trained network. Every table is derived from these rows."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abstraction_jax import files
from abstraction_jax.errors import UserError
from abstraction_jax.planning import spreadsheet
from abstraction_jax.planning.options import RECIPE, STYLE, Option
from abstraction_jax.store.workdir import Result, Store


def _since_format_2(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"optional": True})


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
    test_error: float
    seconds: float
    model: str = ""
    table: str = ""
    majority_error: float
    forgetting: float | None = None
    train_flops: int
    base_flops: int = 0
    trial: bool = _since_format_2(False)
    start: str = _since_format_2("")
    search_rates: str = _since_format_2("")
    best_bases: int = _since_format_2(0)
    ewc_strength: float = _since_format_2(0.0)
    network_settings: str = _since_format_2("")
    dead_units: str = _since_format_2("")
    first_gradient: str = _since_format_2("")
    gradient: str = _since_format_2("")
    zero_weights: float | None = _since_format_2(None)
    confidence: float | None = _since_format_2(None)
    far_confidence: float | None = _since_format_2(None)
    optimizer: str
    learning_rate: float
    rate_decay: float
    momentum: float = 0.0
    batch_size: int
    sparsity: float = 0.0
    average_sparsity: bool = _since_format_2(False)
    weight_decay: float = 0.0
    patience: int
    break_ties: bool = False
    max_epochs: int
    centring: str
    min_epoch_steps: int = _since_format_2(0)
    sort_by_class: bool = _since_format_2(False)
    dropout: float = _since_format_2(0.0)
    input_dropout: float = _since_format_2(0.0)
    input_noise: float = _since_format_2(0.0)
    prune_below: float = _since_format_2(0.0)
    pretrain_epochs: int = _since_format_2(0)
    data_seed: int = 0
    max_length: float | None = None
    pair_reach: float | None = None
    line_width: float | None = None
    merge_lines: bool = False
    background: float | None = None
    equal_lengths: bool = _since_format_2(False)
    place_to_fit: bool = _since_format_2(False)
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

    @property
    def base_names(self) -> tuple[str, ...]:
        return tuple(sorted(filter(None, self.bases.split("+"))))

    def setting(self, name: str) -> Any:
        """Returns one of `SETTINGS`. A rate that a search chose is a result, and no setting."""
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
    def is_control(self) -> bool:
        return self.method not in ("block", "scratch")

    @property
    def method_label(self) -> str:
        """The method, and which of its variants."""
        if self.method == "finetune" and self.dropout:
            return f"finetune, dropout {self.dropout:g}"
        return f"ewc, strength {self.ewc_strength:g}" if self.method == "ewc" else self.method

    @property
    def has_stimuli(self) -> bool:
        return self.line_width is not None


FIELDS = {field.name: field for field in dataclasses.fields(Row)}
# What must be equal for rows to be compared as the same study.
SETTINGS = (
    *("valid_size", "test_size", "seed", "fold", "folds"),
    *("network_settings", "search_rates", "best_bases", "ewc_strength"),
    *RECIPE,
    *STYLE,
)
_NUMBER_LISTS = ("search_rates", "dead_units", "first_gradient", "gradient")
_SHARES = ("zero_weights", "confidence", "far_confidence")


def rows_of(results: Mapping[str, Result], store: Store) -> list[Row]:
    labels = store.labels()
    return in_order(_row(run, result, labels) for run, result in results.items())


def in_order(rows: Iterable[Row]) -> list[Row]:
    def key(row: Row) -> tuple[Any, ...]:
        names = (len(row.base_names), row.arch, row.task, row.bases, row.train_size)
        return (*names, row.fold or 0, row.seed, row.learning_rate, row.condition, row.repetition)

    return sorted(rows, key=key)


def _row(run: str, result: Result, labels: Mapping[str, list[str]]) -> Row:
    description, curve = result["description"] | result.get("settled", {}), result["curve"]
    health = result.get("health", {})
    task = description["task"]
    if "line_width" in task:
        task = {"background": 0.0, **task}  # A setting that is off is not in the description.
    changes = [o["after"] - o["before"] for o in result["old_tasks"] if not o.get("relearned")]
    return Row(
        **{name: value for name, value in task.items() if name in FIELDS},
        **description["recipe"],
        **result["environment"],
        task=task["name"],
        arch=description["arch"],
        bases="+".join(result["bases"]),
        method=result["method"],
        condition=result["condition"],
        seed=description.get("seed", 0),
        repetition=description.get("repetition", 0),
        trainable_params=result["trainable_params"],
        epochs=len(curve["train_loss"]),
        best_epoch=curve["best_epoch"],
        valid_error=_percent(curve["valid_wrong"][curve["best_epoch"] - 1], task["valid_size"]),
        test_error=_percent(result["test_wrong"], task["test_size"]),
        seconds=round(result["seconds"], 3),
        model=f"runs/{run}/model.npz",
        table="+".join(labels.get(result["condition"], ())),
        majority_error=_percent(result["majority_wrong"], task["test_size"]),
        forgetting=max(changes, key=abs, default=None),
        train_flops=result["operations"]["train"],
        base_flops=result["operations"]["bases"],
        trial=description.get("is_trial", False),
        start=result.get("start", ""),
        search_rates=_spaced(result.get("search_rates", ()), "g"),
        best_bases=description.get("keep", 0),
        ewc_strength=description.get("ewc_strength", 0.0),
        network_settings=" ".join(f"{n}={v}" for n, v in description.get("network", {}).items()),
        dead_units=_spaced(health.get("dead", ()), ".1f"),
        first_gradient=_spaced(health.get("first_gradient", ()), ".2e"),
        gradient=_spaced(health.get("gradient", ()), ".2e"),
        **{name: round(health[name], 2) for name in _SHARES if name in health},
        base_settings=result["base_settings"],
        run=run,
        base_runs="+".join(description.get("bases", ())),
        data=result["data"],
    )


def _spaced(values: Iterable[float], form: str) -> str:
    return " ".join(format(value, form) for value in values)


def _percent(wrong: int, examples: int) -> float:
    return round(100 * wrong / examples, 6)


def write(path: Path, rows: Iterable[Row]) -> None:
    files.write_csv(path, [list(FIELDS), *map(dataclasses.astuple, rows)])


def read(path: Path) -> list[Row]:
    columns, cells = spreadsheet.read(path, FIELDS)
    needed = [name for name, field in FIELDS.items() if field.default is dataclasses.MISSING]
    if lacking := [n for n, field in FIELDS.items() if n not in columns and not field.metadata]:
        raise UserError(f"{path} is not a results file: it lacks the column {lacking[0]}.")
    rows = []
    for number, row in cells.items():
        try:
            files.require_known_format(path, _typed("format", row.get("format", "0")))
            if empty := [name for name in (*needed, "format") if name not in row]:
                raise UserError(f"{empty[0]} is empty.")
            rows.append(Row(**{name: _typed(name, row[name]) for name in FIELDS if name in row}))
        except UserError as error:
            raise UserError(f"{path}, row {number}: {error}") from error
    return rows


def require_no_other_columns(path: Path) -> None:
    if others := [name for name in spreadsheet.read(path, FIELDS).columns if name not in FIELDS]:
        raise UserError(f"Rewriting {path} would lose its column {others[0]}. Use a new --workdir.")


def _typed(name: str, cell: str) -> Any:
    if name in _NUMBER_LISTS:
        return _number_list(name, cell.replace(",", "."))
    annotation = FIELDS[name].type
    kind = next(kind for kind in (str, bool, int, float) if annotation in (kind, kind | None))
    if kind is int:
        value = spreadsheet.number(name, cell, int)
    else:  # These files never group thousands with a comma, so in a real number it marks decimals.
        value = Option(kind, "").parse(name, cell.replace(",", ".") if kind is float else cell)
    if name.endswith("_error") and not 0 <= value <= 100:
        raise UserError(f"{name} is {value}, which is not a percentage.")
    if name.endswith("_size") and value < 1:
        raise UserError(f"{name} is {value}.")
    return value


def _number_list(name: str, text: str) -> str:
    """Checks numbers that are divided by spaces. A gradient may be nan or inf."""
    try:
        list(map(float, text.split()))
    except ValueError as error:
        raise UserError(f"{name} must be numbers, not {text!r}.") from error
    return text
