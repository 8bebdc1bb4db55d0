"""The report's sections on what was learned, and which of it a block reused."""

from collections.abc import Iterable, Mapping, Sequence

from abstraction_jax.report.page import Item, Picture, Section
from abstraction_jax.report.plots import pictures as plots
from abstraction_jax.store import pictures as stored
from abstraction_jax.store.records import Result
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store
from abstraction_jax.training.pictures import FirstLayer

_MOST_BLOCKS = 6
_MOST_FIRST_LAYERS = 8
_RELIANCE = (
    "Each row is one unit of a base, with the task's images that excite it most. A block's "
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
    pictures: list[Item] = []
    for row in _each_task_first(blocks):
        if len(pictures) < _MOST_BLOCKS and (units := stored.read(store, row.run).reused):
            caption = (
                f"The base units that {row.arch} relies on most for {row.task}, after "
                f"{row.train_size:,} examples (run {row.run[:8]}). Its bases are "
                f"{', '.join(row.base_names)}."
            )
            figure = plots.reused(units, f"Reused by {row.arch} for {row.task[-24:]}")
            pictures.append(Picture(f"reused_{len(pictures) + 1}", caption, figure))
    return pictures


def _first_layers(rows: Sequence[Row], store: Store) -> list[Item]:
    read = {run for row in rows for run in row.base_runs.split("+")}
    layers: dict[str, FirstLayer] = {}
    for row in _each_task_first(sorted(rows, key=lambda r: (r.run not in read, r.valid_error))):
        if len(layers) < _MOST_FIRST_LAYERS:
            layers |= {each.column: each for each in stored.read(store, row.run).first_layers}
    return [
        Picture(f"first_layer_{number}", _caption(layer), plots.first_layer(layer))
        for number, layer in enumerate(list(layers.values())[:_MOST_FIRST_LAYERS], start=1)
    ]


def _caption(layer: FirstLayer) -> str:
    count = len(layer.pictures)
    some = f"the {count} of its {layer.units:,} units with the largest weights"
    return (
        f"The first layer of {layer.arch} on {layer.task} (column {layer.column[:8]}): "
        f"{some if count < layer.units else f'its {count} units'}."
    )


def _each_task_first(rows: Iterable[Row]) -> list[Row]:
    """Moves each task's first row to the front, so that a short list shows every task."""
    rows, firsts = list(rows), dict[str, str]()
    for row in rows:
        firsts.setdefault(row.task, row.run)
    return sorted(rows, key=lambda row: row.run != firsts[row.task])
