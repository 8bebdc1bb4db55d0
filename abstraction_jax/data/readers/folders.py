"""Finds the images in a folder, and their classes and splits from the folders that they are in."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Set
from pathlib import Path

import numpy as np

from abstraction_jax.data.examples import SPLIT_WORD, UNSPLIT, Collection, Examples, split_named_in
from abstraction_jax.data.labels import normal_name
from abstraction_jax.data.readers import csv_files, image_files
from abstraction_jax.errors import UserError

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini")


@dataclasses.dataclass(frozen=True)
class _Folder:
    path: Path
    folders: list["_Folder"]
    images: list[str]
    others: list[str]  # Files that are not images.

    @property
    def name(self) -> str:
        return normal_name(self.path.name)

    @property
    def split(self) -> str | None:
        return split_named_in(self.name)

    def walk(self) -> Iterator["_Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def all_images(self, root: Path) -> list[str]:
        """Returns paths from `root`, in an order that is the same everywhere."""
        found = []
        for folder in self.walk():
            prefix = "".join(f"{part}/" for part in folder.path.relative_to(root).parts)
            found += [prefix + name for name in folder.images]
        return sorted(found, key=normal_name)


def read_unlabelled(path: Path) -> Collection:
    """Reads the images at any depth below a folder."""
    if not (names := _scan(path).all_images(path)):
        raise UserError(f"{path} holds no images.")
    return {UNSPLIT: Examples(str(path), [path / name for name in names], names=names)}


def read_labelled(path: Path, read_table: Callable[[Path], Collection]) -> Collection:
    """Reads class folders or a list of images, which may stand inside split folders."""
    tree = _scan(path)
    top = _unwrapped(tree)
    lists = [(UNSPLIT, table) for table in _csv_files(tree)]
    if not lists:
        lists = [(f.split, table) for f in top.folders if f.split for table in _csv_files(f)]
    if lists and not _may_hold_classes(top):
        return _read_lists(lists, read_table)
    for _, table in lists:
        _require_no_other_classes(tree, table, read_table)

    collection, notes = {}, []
    if not _holds_splits(top):
        collection[UNSPLIT] = _read_classes(top, path, must_fill=True)
    elif len({child.split for child in top.folders} - {None}) < len(top.folders):
        raise UserError(
            f"{top.path} holds {', '.join(child.name for child in top.folders[:20])}. Expected "
            "either one folder for each class, or one each of train, valid and test."
        )
    else:
        _require_no_loose_images(top)
        for child in top.folders:
            inner = _unwrapped(child)
            if inner.folders or child.split == "train" or len(top.folders) == 1:
                collection[str(child.split)] = _read_classes(inner, path, child.split == "train")
            else:
                notes.append(f"{child.path} is not used, as it has no class folders.")
        if not collection:
            raise UserError(f"{path} has no class folders.")
    if others := [folder.path / name for folder in tree.walk() for name in folder.others]:
        notes.append(f"Files that are not images: {len(others):,}, such as {min(others)}.")
    first = next(iter(collection))
    return collection | {first: dataclasses.replace(collection[first], notes=tuple(notes))}


def _csv_files(folder: _Folder) -> list[Path]:
    for each in (folder, _unwrapped(folder)):
        if found := [name for name in each.others if name.lower().endswith(csv_files.SUFFIXES)]:
            return [each.path / name for name in found]
    return []


def _may_hold_classes(top: _Folder) -> bool:
    """Tells whether the images lie in several folders, other than those of splits."""
    places = {
        tuple(name for name in folder.path.parts if not split_named_in(name))
        for folder in top.walk()
        if folder.images
    }
    return len(places) > 1


def _read_lists(lists: list[tuple[str, Path]], read: Callable[[Path], Collection]) -> Collection:
    if len(dict(lists)) < len(lists):
        paths = ", ".join(str(path) for _, path in lists[:10])
        raise UserError(f"There are several lists. Give the one that has the labels: {paths}.")
    # A list's own column of splits comes before the name of its folder.
    return {
        split if own == UNSPLIT else own: part
        for split, path in lists
        for own, part in read(path).items()
    }


def _require_no_other_classes(
    tree: _Folder, table: Path, read: Callable[[Path], Collection]
) -> None:
    """Refuses folders such as part1 and part2, if a list sorts their images in another way."""
    pairs: set[tuple[Path, str]] = set()
    with contextlib.suppress(UserError):  # Any other CSV file may lie beside class folders.
        for part in read(table).values():
            assert part.labels is not None
            listed = zip(part.inputs, part.labels, strict=True)
            pairs |= {(path.parent, str(label)) for path, label in listed if isinstance(path, Path)}
    has_mixed_folders = len(pairs) > len(dict(pairs))
    if has_mixed_folders and {each.name for each in tree.walk()}.isdisjoint(dict(pairs).values()):
        raise UserError(
            f"{table} gives other classes than the folders of {tree.path}. Give that file as the "
            "data, or move it away to learn the folders."
        )


def _scan(path: Path, above: Set[Path] = frozenset()) -> _Folder:
    above = above | {path.resolve()} if above else {path.resolve(), *path.resolve().parents}
    folder = _Folder(path, [], [], [])
    with os.scandir(path) as listing:
        entries = sorted(listing, key=lambda entry: normal_name(entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _LITTER:
            continue
        child = path / entry.name
        if entry.is_symlink() and not child.exists():
            raise UserError(f"{child} is a link to {child.readlink()}, which does not exist.")
        if entry.is_dir():
            # A link back up would list the same images again, without end.
            if child.resolve() not in above and not _is_work_directory(child):
                folder.folders.append(_scan(child, above))
        elif entry.is_file():
            (folder.images if image_files.is_image(child) else folder.others).append(entry.name)
    return folder


def _is_work_directory(path: Path) -> bool:
    signs = ("workdir.json", "runs/*/result.json", "data/*/train/split.json")
    return any(any(path.glob(sign)) for sign in signs)


def _unwrapped(folder: _Folder) -> _Folder:
    """Steps into the lone folders that unpacking an archive leaves, as in train/train."""
    while len(folder.folders) == 1 and not folder.images:
        (only,) = folder.folders
        is_repeat = only.name == folder.name or (only.split and only.split == folder.split)
        if not (is_repeat or only.name.lower() == "images" or _holds_splits(only)):
            break
        folder = only
    return folder


def _holds_splits(folder: _Folder) -> bool:
    """Tells splits from classes, which may well be called train, bullet_train or test_tube."""
    named = [child for child in folder.folders if child.split]
    plain = [child for child in named if SPLIT_WORD.fullmatch(child.name.lower())]
    nested = [child for child in named if child.folders]
    is_all = len(named) == len(folder.folders)
    return (
        any(child.folders for child in plain)
        or len({child.split for child in (named if is_all else plain + nested)}) > 1
        or (is_all and bool(nested))
    )


def _read_classes(folder: _Folder, root: Path, must_fill: bool) -> Examples:
    _require_no_loose_images(folder)
    _require_plain_classes(folder)
    names, labels = [], []
    for child in folder.folders:
        if not (images := child.all_images(root)) and must_fill:
            raise UserError(f"The class folder {child.path} holds no images.")
        names += images
        labels += [child.name] * len(images)
    if not names:
        raise UserError(
            f"{folder.path} has neither a sub-folder of images for each class nor IDX files."
        )
    return Examples(str(folder.path), [root / name for name in names], np.array(labels), names)


def _require_no_loose_images(folder: _Folder) -> None:
    if folder.images:
        raise UserError(
            f"{folder.path / folder.images[0]} has no class. Put it in its class's sub-folder."
        )


def _require_plain_classes(folder: _Folder) -> None:
    """Refuses a class folder that holds a data set of its own."""
    classes, copies = {child.name for child in folder.folders}, {}
    for child in folder.folders:
        for inner in child.walk():
            splits = {each.split for each in inner.folders}
            if "train" in splits and splits & {"valid", "test"}:
                raise UserError(
                    f"{inner.path} holds splits, so {child.name} is not a class. Put the class "
                    "folders inside the split folders."
                )
            shared = classes & {each.name for each in inner.folders}
            if len(shared) > 1 or (inner.name == folder.path.resolve().name and shared):
                copies[child.name] = inner.path
    # Where every class has such folders, they are batches that are numbered as the classes are.
    if 0 < len(copies) < len(classes):
        raise UserError(
            f"{min(copies.values())} holds the classes again, like a copy of the data inside "
            f"itself. Move it out of {folder.path}."
        )
