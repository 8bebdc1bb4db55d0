"""Reads a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from abstraction_jax import files
from abstraction_jax.errors import UserError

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
    delimiter = max(_DELIMITERS, key=header.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    columns: list[str] = []
    rows = {}
    try:
        for cells in reader:
            where, cells = f"{path}, row {reader.line_num}", [cell.strip() for cell in cells]
            is_comment = any(cells) and cells[0].startswith("#") and not any(cells[1:])
            if not any(cells) or is_comment or reader.line_num <= lines.index(header):
                continue
            if not columns:
                columns = _columns(where, cells)
                continue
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


def plain_number(cell: str, whole: bool) -> str:
    """Rewrites a decimal comma, or the thousands separators of a whole number."""
    if whole and re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+", cell):
        if re.fullmatch(r"\d+[,.]000", cell):
            raise UserError(f"{cell!r} could be {cell[:-4]} or {cell[:-4]}000. Write digits only.")
        return re.sub(r"\D", "", cell)
    if not whole and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise UserError(f"The comma in {cell!r} could mark decimals or thousands. Use a point.")
    return cell.replace(",", ".")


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
