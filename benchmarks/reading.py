"""Reading many photos: time and memory against their number, and speed beside a plain loop."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from abstraction_jax.data.kinds.contract import Reading
from abstraction_jax.data.readers import reading
from abstraction_jax.data.readers.tables import Request
from abstraction_jax.data.user_data import UserData
from abstraction_jax.report.table import Table
from benchmarks.timing import run_command

_DIFFERENT_PHOTOS = 200  # The rest are hard links, so the page cache holds them all.
_THUMBNAIL, _PHOTO = (64, 48), (640, 480)


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        yield _predicting(Path(name))
        yield _beside_pillow(Path(name))


def _predicting(root: Path) -> Table:
    model, few = root / "model.npz", _photos(root / "few", _DIFFERENT_PHOTOS, _THUMBNAIL)
    flags = (f"--task={few}", "--image_size=32", "--max_epochs=1", f"--workdir={root / 'workdir'}")
    run_command(*flags, f"--out={model}")
    rows = []
    for count in (20_000, 200_000):
        folder = _photos(root / str(count), count, _THUMBNAIL)
        use = run_command(
            "--mode=predict", f"--model={model}", f"--inputs={folder}", f"--out={folder}.csv"
        )
        rows.append([f"{count:,}", f"{use.seconds:.1f}", f"{use.peak_gb:.2f}"])
    header = ["photos", "seconds", "peak memory, GB"]
    return Table("predicting", "Predicting on JPEGs of 64x48 pixels", header, rows)


def _beside_pillow(root: Path) -> Table:
    rows = []
    for size in (_THUMBNAIL, _PHOTO):
        folder = _photos(root / f"size_{size[0]}", 20_000, size)
        started = time.perf_counter()
        UserData.decode(
            str(folder), reading.read(folder, Request(labelled=True)), Reading(image_size=32)
        )
        ours = time.perf_counter()
        for path in sorted(folder.glob("*/*")):
            with Image.open(path) as image:
                np.asarray(image.convert("RGB").resize((32, 32), Image.Resampling.BILINEAR))
        plain = time.perf_counter()
        rows.append([f"{size[0]}x{size[1]}", f"{ours - started:.1f}", f"{plain - ours:.1f}"])
    header = ["pixels", "for training, s", "a plain Pillow loop, s"]
    return Table("reading", "Reading 20,000 JPEGs at 32x32", header, rows)


def _photos(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Writes two classes of smooth pictures with some grain, which compress as photos do."""
    random = np.random.default_rng(0)
    paths = [folder / str(row % 2) / f"{row}.jpg" for row in range(count)]
    for path in paths[:_DIFFERENT_PHOTOS]:
        path.parent.mkdir(parents=True, exist_ok=True)
        smooth = Image.fromarray(random.integers(0, 236, (12, 16, 3), np.uint8)).resize(size)
        grain = random.integers(0, 20, (*size[::-1], 1))
        Image.fromarray(np.minimum(smooth + grain, 255).astype(np.uint8)).save(path)
    for row, path in enumerate(paths[_DIFFERENT_PHOTOS:]):
        path.hardlink_to(paths[row % _DIFFERENT_PHOTOS])
    return folder
