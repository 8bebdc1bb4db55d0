"""The paper's six tasks, and the generator of their images."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.data.dataset import SPLITS
from abstraction_jax.errors import UserError, require_range, suggestion
from abstraction_jax.randomness import key_at
from abstraction_jax.stimulus import drawing, figures, proposals, shapes
from abstraction_jax.stimulus.figures import Figure
from abstraction_jax.stimulus.style import Style
from abstraction_jax.variants import registry

# For each task, the figures of class 0 and class 1.
TASKS: dict[str, tuple[Figure, Figure]] = {
    "ang_crs": (Figure(shapes.ANGLE), Figure(shapes.CROSSING)),
    "ang_crs_ln": (Figure(shapes.ANGLE, True), Figure(shapes.CROSSING, True)),
    "ang_tri_ln": (Figure(shapes.ANGLE, True), Figure(shapes.TRIANGLE, True)),
    "blt_srp": (Figure(shapes.BLUNT_ANGLE), Figure(shapes.SHARP_ANGLE)),
    "blt_srp_ln": (Figure(shapes.BLUNT_ANGLE, True), Figure(shapes.SHARP_ANGLE, True)),
    "crs_ncrs": (Figure(shapes.CROSSING), Figure(shapes.UNRELATED_PAIR)),
}
MAX_SEGMENTS = 4
MAX_IMAGES = 5_000_000  # 5 GB

_DRAWN_AT_ONCE = 16  # Keeps the fine images within a CPU's cache.


class Stimuli(NamedTuple):
    """Images with their labels and the figures that they show."""

    images: np.ndarray  # (n, 32, 32) uint8
    labels: np.ndarray  # (n,) int32: 0, 1, 0, 1, ...
    segments: np.ndarray  # (n, 4 or more, 2, 2): end points (x, y) in pixels, NaN where unused


def sister(task: str) -> str:
    """Returns the name of the same task with, or without, the extra segment. It may not exist."""
    return task.removesuffix("_ln") if task.endswith("_ln") else f"{task}_ln"


def require_task(task: str) -> None:
    """Refuses a name that is neither one of the six tasks nor a user's that is loaded."""
    if registry.is_variant(task):
        registry.lookup(task)
    elif task not in TASKS:
        raise UserError(
            f"Unknown task {task!r}.{suggestion(task, TASKS)} The tasks are {', '.join(TASKS)}."
        )


def labels(count: int) -> np.ndarray:
    """Returns the labels of a split's first `count` images. The classes alternate."""
    return np.arange(count, dtype=np.int32) % 2


@jax_state.usable()
def generate(
    task: str | proposals.Proposer,
    count: int,
    split: str = "train",
    style: Style = Style(),
    chunk: int | None = None,
) -> Stimuli:
    """Returns the first `count` stimuli of a split. A smaller set is a prefix of a larger one.

    Args:
        task: one of `TASKS`, or a function that proposes segments, as docs/variants.md shows.
        count: the number of images.
        split: "train", "valid" or "test". Each is a random stream of its own.
        style: the open settings and the seed.
        chunk: candidates proposed in one call, a multiple of 1,024. It changes only the speed.
    """
    if isinstance(task, str):
        require_task(task)
        task = task if task in TASKS else registry.lookup(task)
    if split not in SPLITS:
        raise UserError(f"split must be one of {', '.join(SPLITS)}, not {split!r}.")
    require_range("count", count, 1, MAX_IMAGES)
    images = np.empty((count, shapes.IMAGE_SIZE, shapes.IMAGE_SIZE), np.uint8)
    name, most = task, MAX_SEGMENTS
    if callable(task):
        name, most = proposals.name_of(task), max(proposals.segments_of(task), most)
    segments = np.full((count, most, 2, 2), np.nan, np.float32)
    for label in (0, 1):
        key = key_at(style.data_seed, "stimuli", str(name), split, label)
        class_images, class_segments = images[label::2], segments[label::2]
        chunks = _class_chunks(task, label, key, style, chunk)
        done = 0
        while done < len(class_images):
            drawn, shown = (array[: len(class_images) - done] for array in next(chunks))
            class_images[done : done + len(drawn)] = drawn
            class_segments[done : done + len(drawn), : shown.shape[1]] = shown
            done += len(drawn)
    return Stimuli(images, labels(count), segments)


def _class_chunks(
    task: str | proposals.Proposer, label: int, key: Array, style: Style, chunk: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    on_cpu = jax_state.platform() == "cpu"
    chunk = chunk or (2**12 if on_cpu else 2**18)
    per_call = chunk // 16
    at_once = _DRAWN_AT_ONCE if on_cpu else per_call
    if callable(task):
        sampled = proposals.sample(task, label, jax.random.fold_in(key, 0), chunk)
    else:
        limits = shapes.Limits(
            style.max_length, style.pair_reach, style.equal_lengths, style.place_to_fit
        )
        figure = TASKS[task][label]
        if figure.shape is shapes.UNRELATED_PAIR and not style.unrelated_pair:
            figure = Figure(shapes.NEAR_MISS)
        sampled = figures.sample(figure, jax.random.fold_in(key, 0), limits, chunk)
    drawing_key = jax.random.fold_in(key, 1)
    for call, shown in enumerate(figures.in_chunks(sampled, per_call)):
        look = (style.background, style.line_width, style.merge_lines, style.faint_lines)
        drawn = _draw(shown, drawing_key, call * per_call, *look, at_once)
        yield np.asarray(drawn), shown


@functools.partial(jax.jit, static_argnames=("line_width", "merge_lines", "faint_lines", "at_once"))
def _draw(
    segments: Array,
    key: Array,
    first: int,
    background: float,
    line_width: float,
    merge_lines: bool,
    faint_lines: bool,
    at_once: int,
) -> Array:
    def one(example: tuple[drawing.Strokes, drawing.Backdrop]) -> Array:
        lines, backdrop = example
        ink = drawing.ink(lines, merge_lines)
        ink = ink if faint_lines else drawing.at_full_contrast(ink, line_width)
        return drawing.draw(ink, backdrop, background)

    indices = first + jnp.arange(len(segments))
    backdrops = jax.vmap(lambda i: drawing.random_backdrop(jax.random.fold_in(key, i)))(indices)
    # The strokes are made outside the loop below, where XLA would redo them for every pixel.
    strokes = jax.vmap(drawing.rasterise, in_axes=(0, None))(segments, line_width)
    # With a batch size, `lax.map` is a loop over vmapped batches.
    return jax.lax.map(one, (strokes, backdrops), batch_size=at_once)
