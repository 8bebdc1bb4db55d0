"""Opens whatever a user names as data."""

from pathlib import Path

from abstraction_jax.data.examples import UNSPLIT, Collection, Examples
from abstraction_jax.data.readers import array_files, image_files
from abstraction_jax.errors import UserError


def read(path: Path, labelled: bool) -> Collection:
    """Reads an array file, an IDX folder, an image or a folder of images (left undecoded)."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir() and array_files.idx_files(path):
        collection = array_files.read_idx_folder(path)
    elif path.is_dir() and labelled:
        collection = image_files.read_labelled_folder(path)
    elif path.is_dir():
        if not (images := image_files.images_in(path)):
            raise UserError(f"{path} holds no images.")
        collection = {UNSPLIT: Examples(str(path), images)}
    elif suffix == ".npz":
        collection = array_files.read_npz(path)
    elif suffix == ".npy":
        collection = array_files.read_npy(path)
    elif suffix in image_files.SUFFIXES:
        collection = {UNSPLIT: Examples(str(path), [path])}
    else:
        raise UserError(
            f"{path} is not a kind of data that can be read. Give an .npz file, a folder with a "
            "sub-folder of images for each class, or a folder of IDX files."
        )
    for examples in collection.values():
        if labelled and examples.labels is None:
            raise UserError(f"{examples.source} has no labels.")
    return collection
