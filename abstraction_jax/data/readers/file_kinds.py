"""Tells pictures, sounds and texts apart by the names of their files."""

from collections.abc import Sequence
from pathlib import Path, PurePath

from abstraction_jax.data.examples import PICTURES, SOUNDS, TEXTS, Examples, Listed
from abstraction_jax.data.readers import image_files, sound_files
from abstraction_jax.errors import UserError

NOUNS = {PICTURES: "images", SOUNDS: "sound files", TEXTS: ".txt files"}


def by_suffix(name: str) -> str | None:
    suffix = PurePath(name).suffix.lower()
    if suffix in image_files.suffixes():
        return PICTURES
    return SOUNDS if suffix in sound_files.SUFFIXES else TEXTS if suffix == ".txt" else None


def is_media(name: str) -> bool:
    """Tells whether a name ends as that of a picture or a sound does."""
    return by_suffix(name) in (PICTURES, SOUNDS)


def of(path: Path) -> str | None:
    """Returns the kind of a file. A picture is also known under any other suffix."""
    return by_suffix(path.name) or (PICTURES if image_files.is_image(path) else None)


def examples(source: str, listed: Sequence[Listed], names: Sequence[str]) -> Examples:
    """Takes files of one kind, or PIL images. Whatever has no known suffix must be a picture."""
    found = {
        (isinstance(each, Path) and by_suffix(each.name)) or PICTURES: name
        for each, name in zip(listed, names, strict=True)
    }
    if len(found) > 1:
        raise mixed(source, found)
    return Examples(source, list(listed), names=names, kind=next(iter(found)))


def mixed(source: object, samples: dict[str, str]) -> UserError:
    """Returns the error for a mix of kinds, given the name of one example of each."""
    kinds = " and ".join(f"{kind} (such as {name})" for kind, name in samples.items())
    return UserError(f"{source} mixes {kinds}. A task takes one kind of input, so keep only one.")
