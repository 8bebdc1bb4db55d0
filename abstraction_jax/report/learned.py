"""The report's sections on what was learned, and which of it a block reused."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps

from abstraction_jax.report.page import Gallery, Item, Section
from abstraction_jax.report.plots.contact_sheet import contact_sheet
from abstraction_jax.store import pictures as stored
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.pictures import FirstLayer, ReusedUnit

_MOST_BLOCKS = 6
_MOST_FIRST_LAYERS = 8
_COLUMNS = 8
_RELIANCE = (
    "Each strip is one unit of a base, with the task's images that excite it most. A block's "
    "reliance on a unit is how far the log-odds of the right class would move, on average and to "
    "first order, if the unit were held at its mean. Depth 1 is the last hidden layer."
)
_WEIGHTS = (
    "Each tile is one unit's weights on the image, scaled to its own largest. On grey images, red "
    "is positive and blue negative. On colour images, grey is zero."
)


def sections(rows: Sequence[Row], results: Mapping[str, Result], store: Store) -> list[Section]:
    shown = [
        row
        for row in rows
        if row.run in results and not (row.repetition or row.trial or row.is_control)
    ]
    return [
        Section("Reused features", _reused(shown, store), _RELIANCE),
        Section("First layers", _first_layers(shown, store), _WEIGHTS),
    ]


def _reused(rows: Sequence[Row], store: Store) -> list[Item]:
    blocks = sorted(
        (row for row in rows if row.is_block),
        key=lambda row: (-len(row.base_names), -row.train_size, row.valid_error),
    )
    galleries: list[Item] = []
    for row in _each_task_first(blocks):
        if len(galleries) < _MOST_BLOCKS and (units := stored.read(store, row.run).reused):
            title = (
                f"The base units that {row.arch} relies on most for {row.task}, after "
                f"{row.train_size:,} examples (run {row.run[:8]})"
            )
            galleries.append(Gallery(title, [_unit_picture(unit) for unit in units]))
    return galleries


def _unit_picture(unit: ReusedUnit) -> tuple[bytes, str, str]:
    layer = f"depth {unit.layer}" if unit.layer.isdigit() else unit.layer
    caption = f"{unit.base}, {layer}, unit {unit.unit}"
    return contact_sheet(unit.pictures, _COLUMNS), caption, f"reliance {unit.reliance:.2g}"


def _first_layers(rows: Sequence[Row], store: Store) -> list[Item]:
    read = {run for row in rows for run in row.base_runs.split("+")}
    layers: dict[str, FirstLayer] = {}
    for row in _each_task_first(sorted(rows, key=lambda r: (r.run not in read, r.valid_error))):
        if len(layers) < _MOST_FIRST_LAYERS:
            layers |= {each.column: each for each in stored.read(store, row.run).first_layers}
    pictures = [layer_picture(layer) for layer in list(layers.values())[:_MOST_FIRST_LAYERS]]
    return [Gallery("The units with the largest weights", pictures)] if pictures else []


def layer_picture(layer: FirstLayer) -> tuple[bytes, str, str]:
    is_colour = layer.pictures.shape[-1] == 3
    weights = layer.pictures if is_colour else layer.pictures.mean(axis=-1, keepdims=True)
    peaks = np.abs(weights).max(axis=(1, 2, 3), keepdims=True)
    shades = 0.5 + 0.5 * weights / np.where(peaks > 0, peaks, 1)
    tiles = shades if is_colour else colormaps["RdBu_r"](shades[..., 0])[..., :3]
    sheet = contact_sheet(np.round(255 * tiles).astype(np.uint8), _COLUMNS)
    detail = f"{len(tiles)} of {layer.units:,} units (column {layer.column[:8]})"
    return sheet, f"{layer.arch} on {layer.task}", detail


def _each_task_first(rows: Iterable[Row]) -> list[Row]:
    """Moves each task's first row to the front, so that a short list shows every task."""
    rows, firsts = list(rows), dict[str, str]()
    for row in rows:
        firsts.setdefault(row.task, row.run)
    return sorted(rows, key=lambda row: row.run != firsts[row.task])
