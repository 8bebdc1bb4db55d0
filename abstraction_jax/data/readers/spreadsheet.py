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
_NUMBERS = re.compile(r"\W*\d[\W\d]*([eE][-+]?\d[\W\d]*)*")


@dataclasses.dataclass(frozen=True)
class Sheet:
    path: Path
    text: str
    delimiter: str
    header_line: int  # The header's last line. A name with a line break makes it span several.
    columns: list[str]  # As they are written. One without a name is "".
    keeps_filler: bool = False  # Whether comments, repeated headers and empty rows count as rows.

    @classmethod
    def read(cls, path: Path, known: Collection[str], prose: str | None = None) -> "Sheet":
        """Reads a file. Its header is the first of the lines that name most `known` columns.

        The search ends at a line that names the column `prose`, as a text may look like a header.
        """
        text, keys = files.read_text(path).rstrip(" \n"), set(map(column_key, known))
        top = list(itertools.islice(_lines(text), _MOST_LINES_BEFORE_THE_HEADER))

        def merit(start: int, delimiter: str) -> tuple[int, int]:
            """Returns the number of known columns, and the width of a row that is mostly names."""
            cells = [] if top[start].startswith("# ") else _first_row(top[start:], delimiter)
            filled = [place for place, cell in enumerate(cells) if cell.strip()]
            numbers = [cell for cell in cells if _NUMBERS.fullmatch(cell)]
            width = filled[-1] + 1 if filled and 2 * len(numbers) <= len(filled) else 0
            return len(keys & set(map(column_key, cells))), width

        merits: dict[tuple[int, str], tuple[int, int]] = {}
        for start, line in enumerate(top):
            merits |= {(start, each): merit(start, each) for each in _DELIMITERS}
            words = map(column_key, re.split(f"[{_DELIMITERS}]", line.strip()))
            if prose and column_key(prose) in words and not line.startswith("# "):
                break
        header, delimiter = max(merits, key=merits.__getitem__, default=(0, ","))
        if not (merits and any(merits[header, delimiter])):
            raise UserError(f"{path} has no header row with the names of its columns.")
        if others := [i for (i, _), (found, _) in merits.items() if i < header and found > 1]:
            raise UserError(
                f"{path}: rows {others[0] + 1} and {header + 1} are different headers. Keep one "
                "table in a file."
            )
        cells = _first_row(top[header:], delimiter)
        columns = [cell.strip("\"' \t\n\xa0\ufeff") for cell in cells]
        names = [column_key(name) for name in columns if name]
        if len(set(names)) < len(names):
            repeated = max(names, key=names.count)
            raise UserError(f"{path}, row {header + 1} has the column {repeated!r} twice.")
        return cls(path, text, delimiter, header + 1 + "".join(cells).count("\n"), columns)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's line number and a cell for each column."""
        keys = list(map(column_key, self.columns))
        for line, cells in self._records():
            if self.keeps_filler:
                is_row = any(cells) or len(cells) > 1 or len(keys) == 1  # All but a blank line.
            else:
                is_comment = any(cells) and cells[0].startswith("#") and not any(cells[1:])
                # Files that were joined end to end repeat their header.
                is_header = all(column_key(c) == key for c, key in zip(cells, keys, strict=False))
                is_row = any(cells) and not is_comment and not is_header
            if is_row:
                yield line, self._fitted(line, cells)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        below, again = itertools.tee(itertools.islice(_lines(self.text), self.header_line, None))
        reader = csv.reader(below, delimiter=self.delimiter, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                lines = list(itertools.islice(again, self.header_line + reader.line_num + 1 - line))
                if len(lines) > 1:  # A stray quote would swallow rows, which strict parsing finds.
                    next(csv.reader(lines, reader.dialect, strict=True))
                yield line, [cell.strip() for cell in cells]
                line += len(lines)
        except csv.Error as error:
            raise UserError(
                f"{self.where(line)} opens a quote and does not close it, or is too long ({error})."
            ) from error

    def where(self, line: int) -> str:
        return f"{self.path}, row {line}"

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.columns)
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
        _require_one_delimiter(sheet, line, cells)
        rows[line] = {name: cell for name, cell in zip(columns, cells, strict=True) if cell}
        if stray := rows[line].get(""):
            raise UserError(f"{sheet.where(line)}: {stray!r} is in a column without a name.")
    return Records([name for name in columns if name], rows)


def _require_one_delimiter(sheet: Sheet, line: int, cells: list[str]) -> None:
    """Refuses a row that is divided in another way, which would pass for one long setting."""
    if sheet.delimiter == "," or not any(cells[1:]):  # Beside other delimiters, commas are decimal.
        for other in _DELIMITERS.replace(sheet.delimiter, ""):
            if other in cells[0] and "".join(cells).count(other) >= len(cells) - 1 > 0:
                raise UserError(
                    f"{sheet.where(line)} is divided by {other!r}, and the header by "
                    f"{sheet.delimiter!r}."
                )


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
    return (match[0] for match in re.finditer(r".+\n?|\n", text))


def _first_row(lines: list[str], delimiter: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A long line is one overlong cell under the wrong delimiter.
        return []
