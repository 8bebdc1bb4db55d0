"""Reads a CSV file's cells and numbers, as a table of features, of texts or of files."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from abstraction_jax.data import arrays, examples
from abstraction_jax.data.examples import Collection
from abstraction_jax.data.labels import GAPS, TRUTH
from abstraction_jax.data.readers import file_lists, tables
from abstraction_jax.data.readers.spreadsheet import Sheet
from abstraction_jax.errors import UserError

SUFFIXES = (".csv", ".tsv")

_BYTES_FOR_EACH_IN_THE_FILE = 6  # In memory, for the text and for its numbers.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*(?!\1)([,.]\d+)?")  # noqa: RUF001
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def read(path: Path, request: tables.Request, room: float) -> Collection:
    examples.require_room(path, _BYTES_FOR_EACH_IN_THE_FILE * path.stat().st_size, room)
    text = request.text or tables.TEXT
    known = [*file_lists.NAMES, "split", request.label or tables.LABEL, text, *request.features]
    # A file to predict on needs an answer for every row, so no row is dropped as filler.
    sheet = dataclasses.replace(Sheet.read(path, known, text), keeps_filler=not request.labelled)
    if not (lines := [line for line, _ in sheet.rows()]):
        raise UserError(f"{path} has no rows below its header.")
    # The text is parsed again for each request, since all its cells would take far more memory.
    table = tables.InputTable(
        str(path),
        sheet.columns,
        first_row=next(sheet.rows())[1],
        cells=lambda place: [cells[place] for _, cells in sheet.rows()],
        numbers=lambda places: _numbers(sheet, len(lines), places),
        path=path,
        lines=lines,
    )
    return tables.read(table, request)


def _numbers(sheet: Sheet, count: int, places: list[int]) -> np.ndarray:
    values, mark = np.empty((count, len(places))), _decimal_mark(sheet, places)
    unnamed = [place for place, name in enumerate(sheet.columns) if place and not name]
    for row, (line, cells) in enumerate(sheet.rows()):
        if stray := [cells[place] for place in unnamed if cells[place]]:
            raise UserError(f"{sheet.where(line)}: {stray[0]!r} is in a column without a name.")
        numbers = [_number(cells[place], mark) for place in places]
        if None in numbers:
            place = places[numbers.index(None)]
            fault = "is empty" if cells[place] in GAPS else f"has {cells[place]!r}, not a number"
            raise UserError(
                f"{sheet.where(line)}: the column {sheet.columns[place]!r} {fault}. "
                f"{arrays.PIPELINE_ADVICE} To train without a column, give :ignore=NAME. To "
                "learn from its texts alone, give :text=NAME."
            )
        values[row] = numbers
    return values


def _decimal_mark(sheet: Sheet, places: list[int]) -> str:
    """Finds the file's one decimal mark from the numbers that leave no doubt of it."""
    doubtful = ""
    for line, cells in sheet.rows():
        for cell in (cells[place] for place in places):
            marks = re.findall("[,.]", cell) if not cell.isdigit() else []
            if marks and _EITHER_WAY.fullmatch(cell):
                if not doubtful and (marks == [","] or sheet.delimiter == ";"):
                    doubtful = f"{sheet.where(line)}: {cell!r}"
            elif marks and marks.count(marks[-1]) == 1:
                return marks[-1]
            elif marks:  # A mark that repeats divides thousands.
                return "," if marks[-1] == "." else "."
    if doubtful:
        raise UserError(
            f"{doubtful} could have decimals or thousands. Save the file with commas between "
            "cells, decimal points, and no marks for thousands."
        )
    return "."


def _number(cell: str, mark: str) -> float | None:
    """Returns nothing for a gap, for text, and for a number with the other decimal mark."""
    if mark == "." and cell.replace(".", "", 1).isdecimal():  # This is the usual case.
        return float(cell)
    text = TRUTH.get(cell.lower(), cell).replace("\N{MINUS SIGN}", "-")
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != mark:
        text = text.replace(grouped[1], "")
    if not re.fullmatch(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?", text):
        return None
    number = float(text.replace(",", "."))
    return number if abs(number) < examples.LARGEST_VALUE else None
