"""Images laid out in a grid."""

import io
import math

import numpy as np
from PIL import Image, PngImagePlugin

MOST_IMAGES = 2500
SOFTWARE = "abstraction_jax"  # Marks a file that a later sheet may replace.
_CELL_PIXELS = 96
_GAP = 4


def thumbnail(array: np.ndarray) -> bytes:
    """Returns a PNG of what our own columns took for one example, or nothing if it is no image."""
    return contact_sheet(array[None]) if array.ndim == 3 and array.shape[2] in (1, 3, 4) else b""


def contact_sheet(images: np.ndarray, columns: int | None = None) -> bytes:
    """Returns a PNG of (n, height, width, channels) images, row by row.

    By default the number of columns is even, so that alternating classes each keep to their own.
    """
    if images.shape[3] not in (1, 3):
        images = images.mean(axis=3, keepdims=True)
    if images.dtype != np.uint8:
        images = (255 * (images - images.min()) / (np.ptp(images) or 1)).astype(np.uint8)
    columns = columns or min(len(images), 2 * math.ceil(math.sqrt(len(images) / 2)))
    scale = _CELL_PIXELS / max(images.shape[1:3])
    height, width = (max(round(side * scale), 1) for side in images.shape[1:3])
    size = (columns * (width + _GAP), math.ceil(len(images) / columns) * (height + _GAP))
    mode = "L" if images.shape[3] == 1 else "RGB"
    sheet = Image.new(mode, (size[0] - _GAP, size[1] - _GAP), "white")
    for i, image in enumerate(images):
        cell = Image.fromarray(image[..., 0] if mode == "L" else image)
        corner = (i % columns * (width + _GAP), i // columns * (height + _GAP))
        sheet.paste(cell.resize((width, height), Image.Resampling.NEAREST), corner)
    file, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text("Software", SOFTWARE)
    sheet.save(file, "PNG", pnginfo=notes)
    return file.getvalue()
