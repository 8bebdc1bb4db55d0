"""Reads a CSV file as spreadsheets save it, for sweeps, results and data."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from abstraction_jax import files
from abstraction_jax.data.arrays import column_key
from abstraction_jax.errors import UserError
from abstraction_jax.settings import parse

MAX_BYTES = 50_000_000
_MOST_LINES_BEFORE_THE_HEADER = 50
_DELIMITERS = ",;\t|"


@dataclasses.dataclass(frozen=True)
class Sheet:
    path: Path
    text: str
    delimiter: str
    header_line: int
    columns: list[str]  # As they are written. One without a name is "".

    @classmethod
    def read(cls, path: Path, known: Collection[str]) -> "Sheet":
        """Takes the line that names the most `known` columns for the header."""
        text, keys = files.read_text(path), set(map(column_key, known))

        def merit(line: str, delimiter: str) -> tuple[int, int]:
            cells = [] if line.startswith("# ") else _split(line, delimiter)
            names = [cell for cell in cells if re.search(r"[^\W\d_]", cell)]
            return len(keys & set(map(column_key, cells))), len(names)

        top = list(itertools.islice(_lines(text), _MOST_LINES_BEFORE_THE_HEADER))
        merits = {(i, d): merit(line, d) for i, line in enumerate(top) for d in _DELIMITERS}
        header, delimiter = max(merits, key=merits.__getitem__)
        if not any(merits[header, delimiter]):
            raise UserError(f"{path} has no header row with the names of its columns.")
        if others := [i for (i, _), (found, _) in merits.items() if i < header and found > 1]:
            raise UserError(
                f"{path}: rows {others[0] + 1} and {header + 1} are different headers. Keep one "
                "table in a file."
            )
        columns = [cell.strip("\"' \t\xa0\ufeff") for cell in _split(top[header], delimiter)]
        names = [column_key(name) for name in columns if name]
        if len(set(names)) < len(names):
            repeated = max(names, key=names.count)
            raise UserError(f"{path}, row {header + 1} has the column {repeated!r} twice.")
        return cls(path, text, delimiter, header + 1, columns)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's line number and a cell for each column. Skips empty rows."""
        below = itertools.islice(_lines(self.text), self.header_line, None)
        reader = csv.reader(below, delimiter=self.delimiter, skipinitialspace=True)
        keys, line = list(map(column_key, self.columns)), self.header_line + 1
        try:
            for found in reader:
                cells, last = [cell.strip() for cell in found], self.header_line + reader.line_num
                if last > line and any(self.delimiter in c.partition("\n")[2] for c in cells):
                    raise UserError(f"{self.where(line)} opens a quote and does not close it.")
                is_comment = any(cells) and cells[0].startswith("#") and not any(cells[1:])
                # Files that were joined end to end repeat their header.
                is_header = all(column_key(c) == key for c, key in zip(cells, keys, strict=False))
                if any(cells) and not is_comment and not is_header:
                    yield last, self._fitted(line, cells)
                line = last + 1
        except csv.Error as error:
            raise UserError(f"{self.where(line)}: {error}.") from error

    def where(self, line: int) -> str:
        return f"{self.path}, row {line}"

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.columns)
        # A row that is divided in another way would otherwise pass for one long label.
        if len(cells) == 1 or self.delimiter == ",":  # Beside other delimiters, commas are decimal.
            for other in _DELIMITERS.replace(self.delimiter, ""):
                if other in cells[0] and "".join(cells).count(other) >= width - 1 > 0:
                    raise UserError(
                        f"{self.where(line)} is divided by {other!r}, and the header by "
                        f"{self.delimiter!r}."
                    )
        if any(cells[width:]):
            raise UserError(
                f"{self.where(line)} has more cells than the header. Quote a cell that has a comma "
                "in it. In a sweep, join the items of a list with +."
            )
        return [files.unescaped(cell) for cell in cells[:width]] + [""] * (width - len(cells))


class Records(NamedTuple):
    columns: list[str]
    rows: dict[int, dict[str, str]]  # By line number. Empty cells and rows are left out.


def read(path: Path, known: Collection[str]) -> Records:
    """Reads a small table of settings or results, whose columns are among `known`."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large. The limit is {MAX_BYTES:,} bytes.")
    sheet = Sheet.read(path, known)
    columns, rows = list(map(column_key, sheet.columns)), {}
    if not set(columns) & set(known):
        raise UserError(f"{path} has no header row with columns such as task and arch.")
    for line, cells in sheet.rows():
        rows[line] = {name: cell for name, cell in zip(columns, cells, strict=True) if cell}
        if stray := rows[line].get(""):
            raise UserError(f"{sheet.where(line)}: {stray!r} is in a column without a name.")
    return Records([name for name in columns if name], rows)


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


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n?", text))


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A long line is one overlong cell under the wrong delimiter.
        return []
