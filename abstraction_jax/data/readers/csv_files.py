"""Reads examples from a CSV file: a list of image files, or numeric features by name."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from abstraction_jax.data import arrays, examples
from abstraction_jax.data.examples import SPLIT_NAMES, UNSPLIT, Collection, Examples, Picture
from abstraction_jax.data.labels import GAPS
from abstraction_jax.data.readers.spreadsheet import Sheet
from abstraction_jax.errors import UserError, suggestion

SUFFIXES = (".csv", ".tsv")
LABEL = "label"

_TRUTH = {"true": "1", "false": "0"}
_BYTES_FOR_EACH_IN_THE_FILE = 4  # The text, and the numbers that are made of it.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*(?!\1)([,.]\d+)?")  # noqa: RUF001
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def read(path: Path, labelled: bool, label: str, columns: Sequence[str], room: float) -> Collection:
    """Reads the features named in `columns`, or without any, all that the file has."""
    examples.require_room(path, _BYTES_FOR_EACH_IN_THE_FILE * path.stat().st_size, room)
    sheet = Sheet.read(path, ["path", "split", label, *columns])
    places = {arrays.column_key(name): place for place, name in enumerate(sheet.columns) if name}
    label_place = places.pop(arrays.column_key(label), None)
    if labelled and label_place is None:
        raise UserError(
            f"{path} has no column {label!r}, only {', '.join(filter(None, sheet.columns[:20]))}."
            f"{suggestion(label, places)} Name the column of classes: {path}:label=NAME."
        )
    split_place = None if "split" in columns else places.pop("split", None)
    if not next(sheet.rows(), None):
        raise UserError(f"{path} has no rows below its header.")

    if "path" in places and not columns:
        whole = _images(sheet, places["path"])
    else:
        names = [sheet.columns[place] for place in places.values()]
        found = arrays.places_of(str(path), names, columns or names)
        whole = _features(sheet, np.array(list(places.values()), int)[found].tolist())
    if not labelled or label_place is None:
        return {UNSPLIT: whole}
    whole = whole.labelled(_labels(sheet, label_place, is_table=bool(whole.columns)))
    if split_place is None:
        return {UNSPLIT: whole}
    splits = np.array(_splits(sheet, split_place))
    return {name: whole.take(np.flatnonzero(splits == name)) for name in np.unique(splits).tolist()}


def _images(sheet: Sheet, place: int) -> Examples:
    names: list[str] = []
    pictures: list[Picture] = []
    for line, cells in sheet.rows():
        names.append(cells[place].replace("\\", "/"))
        pictures.append(file := sheet.path.parent / Path(names[-1]).expanduser())
        if not file.is_file():
            raise UserError(
                f"{sheet.where(line)}: there is no file {cells[place]!r}. Paths start at the "
                "folder of the CSV file."
            )
    return Examples(str(sheet.path), pictures, names=names)


def _features(sheet: Sheet, places: list[int]) -> Examples:
    if not places:
        raise UserError(f"{sheet.path} has neither a path column nor columns of numbers.")
    values = np.empty((sum(1 for _ in sheet.rows()), len(places)), np.float32)
    mark = _decimal_mark(sheet, places)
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
                f"{arrays.PIPELINE_ADVICE}"
            )
        values[row] = numbers
    return Examples(str(sheet.path), values, columns=tuple(sheet.columns[i] for i in places))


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
    if mark == "." and cell.replace(".", "", 1).isdecimal():  # Nearly always, so first.
        return float(cell)
    text = _TRUTH.get(cell.lower(), cell).replace("\N{MINUS SIGN}", "-")
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != mark:
        text = text.replace(grouped[1], "")
    if not re.fullmatch(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?", text):
        return None
    number = float(text.replace(",", "."))
    return number if abs(number) < examples.LARGEST_VALUE else None


def _labels(sheet: Sheet, place: int, is_table: bool) -> list[str] | list[float | None]:
    """Returns numbers if all the labels are plain ones, as a data frame would."""
    texts = []
    for line, cells in sheet.rows():
        if cells[place] in GAPS:
            raise UserError(f"{sheet.where(line)}: the label is missing ({cells[place]!r}).")
        texts.append(cells[place])
    plain = r"-?(0|[1-9]\d*)([.,]\d+)?" + ("|true|false" if is_table else "")
    if all(re.fullmatch(plain, text, re.IGNORECASE) for text in set(texts)):
        return [_number(text.replace(",", "."), ".") for text in texts]
    return texts


def _splits(sheet: Sheet, place: int) -> list[str]:
    splits = []
    for line, cells in sheet.rows():
        if cells[place].lower() not in SPLIT_NAMES:
            raise UserError(
                f"{sheet.where(line)}: the split is {cells[place]!r}, not train, valid or test."
            )
        splits.append(SPLIT_NAMES[cells[place].lower()])
    return splits
