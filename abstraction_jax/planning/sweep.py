"""Sweeps: a CSV file with one experiment a row, whose columns override the other options."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from abstraction_jax.data.readers import spreadsheet
from abstraction_jax.errors import UserError, suggestion
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import OPTIONS, parse_all
from abstraction_jax.planning.plan import Experiment, has_block, plan
from abstraction_jax.planning.user_code import with_full_names
from abstraction_jax.settings import Numbers, Objects
from abstraction_jax.variants.code import Code

MAX_ROWS = 10_000
# Code runs only if the user names it in the command, so a sweep cannot have that column.
_COLUMNS = (*(name for name in OPTIONS if name != "code"), "table")


def plan_sweep(
    path: Path,
    options: Mapping[str, Any],
    catalog: Catalog,
    tables: Sequence[str] = (),
    code: Code = Code(),
) -> list[Experiment]:
    """Checks every row, and returns the experiments of `tables` (by default, of all)."""
    columns, rows = spreadsheet.read(path, _COLUMNS)
    for name in columns:
        if name not in _COLUMNS:
            raise UserError(
                f"{path}: the header row has the column {name!r}, which is not a setting of an "
                f"experiment.{suggestion(name, _COLUMNS)}"
            )
    if not 0 < len(rows) <= MAX_ROWS:
        raise UserError(f"{path} has {len(rows):,} experiments. It may have 1 to {MAX_ROWS:,}.")

    experiments, any_block = [], any(map(has_block, rows.values()))
    for number, row in rows.items():
        table = row.pop("table", "")
        try:
            cells = with_full_names({name: _parse(name, cell) for name, cell in row.items()}, code)
            if not has_block({**options, **cells}) and any_block:
                cells.setdefault("controls", ("none",))  # The controls are for rows with a block.
            experiment = plan({**options, **cells}, catalog)
            overridden = frozenset(name for name in cells if cells[name] != options.get(name))
            experiments.append(
                dataclasses.replace(experiment, table=table, row=number, overridden=overridden)
            )
        except UserError as error:
            raise UserError(f"{path}, row {number}: {error}") from error

    present = {label.casefold(): label for each in experiments for label in each.labels}
    for table in tables:
        if table.casefold() not in present:
            raise UserError(
                f"{path} has no table {table!r}. It has: {', '.join(present.values())}."
            )
    wanted = set(map(str.casefold, tables))
    return [e for e in experiments if not wanted or wanted & set(map(str.casefold, e.labels))]


def _parse(name: str, cell: str) -> Any:
    option = OPTIONS[name]
    if option.type in (int, float):
        return option.parse(name, spreadsheet.number(name, cell, option.type))
    if option.type is Numbers and cell.lower() != "none":
        if re.fullmatch(r"[1-9]\d*,\d+", cell):
            raise UserError(
                f"{cell!r} could be one number or two. Use a point, or join two with +."
            )
        items = filter(None, map(str.strip, re.split(r"(?<!\d[eE])\+", cell)))
        return option.parse(name, [spreadsheet.number(name, item, float) for item in items])
    is_list = option.type in (tuple, Objects)
    return parse_all({name: cell.split("+") if is_list else cell})[name]
