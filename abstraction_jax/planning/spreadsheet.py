"""Reads a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from abstraction_jax import files
from abstraction_jax.errors import UserError
from abstraction_jax.settings import parse

MAX_BYTES = 50_000_000
_MOST_LINES_BEFORE_THE_HEADER = 50
_DELIMITERS = ",;\t"


class Sheet(NamedTuple):
    columns: list[str]
    rows: dict[int, dict[str, str]]  # By line number. Empty cells and rows are left out.


def read(path: Path, known: Collection[str]) -> Sheet:
    """Reads a table whose header is the line that names the most `known` columns."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large. The limit is {MAX_BYTES:,} bytes.")
    text = files.read_text(path)
    lines = text.split("\n")[:_MOST_LINES_BEFORE_THE_HEADER]
    header = max(lines, key=lambda line: _known_columns(line, known))
    if not _known_columns(header, known):
        raise UserError(f"{path} has no header row with columns such as task and arch.")
    for line, text_above in enumerate(lines[: lines.index(header)], start=1):
        if _known_columns(text_above, known) > 1:
            raise UserError(
                f"{path}: rows {line} and {lines.index(header) + 1} are different headers. Keep "
                "one table in a file."
            )
    delimiter = max(_DELIMITERS, key=header.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    columns: list[str] = []
    rows, last_line = {}, 0
    try:
        for cells in reader:
            where, cells = f"{path}, row {last_line + 1}", [cell.strip() for cell in cells]
            last_line = reader.line_num
            if any(delimiter in cell.partition("\n")[2] for cell in cells):
                raise UserError(f"{where} opens a quote and does not close it.")
            is_comment = any(cells) and cells[0].startswith("#") and not any(cells[1:])
            if not any(cells) or is_comment or reader.line_num <= lines.index(header):
                continue
            if not columns:
                columns = _columns(where, cells)
                continue
            _require_delimiter(where, cells, delimiter, len(columns))
            if len(cells) > len(columns) and any(cells[len(columns) :]):
                raise UserError(
                    f"{where} has more cells than the header. Join the items of a list with +, "
                    "and quote a decimal comma."
                )
            row = {name: cell for name, cell in zip(columns, cells, strict=False) if cell}
            if "" in row:
                raise UserError(f"{where}: {row['']!r} is in a column without a name.")
            if [_column_name(cell) for cell in cells] != columns:  # Files joined end to end.
                rows[reader.line_num] = {name: files.unescaped(cell) for name, cell in row.items()}
    except csv.Error as error:
        raise UserError(f"{path}, row {reader.line_num}: {error}.") from error
    return Sheet([name for name in columns if name], rows)


def number(name: str, cell: str, kind: type) -> Any:
    """Reads a cell as an `int` or a `float`."""
    return parse(kind, name, _plain_number(cell, whole=kind is int))


def _plain_number(cell: str, whole: bool) -> str:
    """Rewrites a decimal comma, or the thousands separators of a whole number."""
    if whole and re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+", cell):
        if re.fullmatch(r"\d+[,.]000", cell):
            raise UserError(f"{cell!r} could be {cell[:-4]} or {cell[:-4]}000. Write digits only.")
        return re.sub(r"\D", "", cell)
    if not whole and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise UserError(f"The comma in {cell!r} could mark decimals or thousands. Use a point.")
    return cell.replace(",", ".")


def _require_delimiter(where: str, cells: list[str], delimiter: str, columns: int) -> None:
    """A row that is divided in another way would otherwise pass for one long label."""
    if len(cells) == 1 or delimiter == ",":  # Beside other delimiters, commas may be decimal.
        for other in set(_DELIMITERS) - {delimiter}:
            if other in cells[0] and "".join(cells).count(other) >= columns - 1 > 0:
                raise UserError(
                    f"{where} is divided by {other!r}, and the header by {delimiter!r}."
                )


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip("\"' -\ufeff").lower())


def _known_columns(line: str, known: Collection[str]) -> int:
    cells = [] if line.startswith("#") else re.split(f"[{_DELIMITERS}]", line)
    return sum(_column_name(cell) in known for cell in cells)


def _columns(where: str, cells: list[str]) -> list[str]:
    names = [_column_name(cell) for cell in cells]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise UserError(f"{where} has the column {name!r} twice.")
    return names
