"""Examples as the user gave them, for whatever needs more than the networks' small copies."""

import dataclasses
from typing import NamedTuple

import numpy as np
from PIL import Image

from abstraction_jax.data import pixels
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.readers import image_files
from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError


class Rendering(NamedTuple):
    """How a task turns an example into a picture."""

    black: float = 0.0  # In arrays. Image files state their own range.
    white: float = 255.0
    rotation: float = 0.0
    permutation: int | None = None
    size: tuple[int, ...] = ()  # At which pixels are permuted.


@dataclasses.dataclass(frozen=True, eq=False)
class Originals:
    """Some rows of a data set. Nothing is decoded until a picture is asked for.

    Attributes:
        parts: the whole data set. There are none in the store, which keeps only fingerprints.
        rows: places in `parts`, laid end to end.
        contents: a uint64 for each row, which its copies share, whatever the task does to them.
    """

    parts: tuple[Examples, ...]
    rows: np.ndarray
    contents: np.ndarray
    rendering: Rendering = dataclasses.field(default_factory=Rendering)

    @classmethod
    def of_images(cls, images: np.ndarray) -> "Originals":
        """Takes images as networks get them: (n, height, width, bands), as bytes or from 0 to 1."""
        white = 255.0 if images.dtype == np.uint8 else 1.0
        contents = np.frombuffer(b"".join(pixels.contents(images, white)), "<u8")
        parts, rows = (Examples("The inputs", images),), np.arange(len(images))
        return cls(parts, rows, contents, Rendering(white=white))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray | slice) -> "Originals":
        return dataclasses.replace(self, rows=self.rows[rows], contents=self.contents[rows])

    def joined(self, other: "Originals") -> "Originals":
        """Appends more rows of the same data set."""
        rows, contents = np.append(self.rows, other.rows), np.append(self.contents, other.contents)
        return dataclasses.replace(self, rows=rows, contents=contents)

    @property
    def names(self) -> list[str]:
        """The file name or row number of each example."""
        if len(self.parts) == 1:
            return self.parts[0].names_of(self.rows.tolist())
        return [part.names_of([place])[0] for part, place in map(self._find, self.rows.tolist())]

    @property
    def fingerprints(self) -> np.ndarray:
        """A uint64 for each example. Equal fingerprints mean equal pictures."""
        black, white, rotation, permutation, size = self.rendering
        changes = [
            (black, white) if black else None,  # From 0, white is already part of the contents.
            rotation or None,
            None if permutation is None else (permutation, size),
        ]
        return self.contents ^ np.uint64(int(digest(changes), 16) if any(changes) else 0)

    def picture(self, row: int) -> Image.Image:
        """Returns an example in sRGB, upright and at full resolution. Threads may share this."""
        part, place = self._find(int(self.rows[row]))
        black, white, rotation, permutation, size = self.rendering
        if not isinstance(part.inputs, np.ndarray):
            picture = image_files.picture(part.inputs[place])
        elif part.inputs.ndim == 4 and part.inputs.shape[3] in pixels.GREY_OR_COLOUR:
            unit = (part.inputs[place].astype(np.float32) - black) / (white - black)
            picture = Image.fromarray(pixels.as_bytes(pixels.with_bands(unit, 3)))
        else:
            raise UserError(f"{part.source} holds neither grey nor colour images.")
        picture = picture.rotate(rotation, Image.Resampling.BILINEAR) if rotation else picture
        if permutation is None:
            return picture
        small = pixels.resize(picture, (size[0], size[1]))
        return Image.fromarray(pixels.permuted(small[None], permutation)[0])

    def _find(self, row: int) -> tuple[Examples, int]:
        for part in self.parts:
            if row < len(part):
                return part, row
            row -= len(part)
        raise IndexError(row)
