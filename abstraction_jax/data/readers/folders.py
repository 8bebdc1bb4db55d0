"""Finds the examples in a folder, and their classes and splits from the sub-folders."""

import collections
import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Set
from pathlib import Path

import numpy as np

from abstraction_jax.data.examples import (
    PICTURES,
    SPLIT_WORD,
    TEXTS,
    UNSPLIT,
    Collection,
    Examples,
    Listed,
    split_named_in,
)
from abstraction_jax.data.labels import normal_name
from abstraction_jax.data.readers import csv_files, file_kinds
from abstraction_jax.errors import UserError

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini")
_PAPERWORK = re.compile(r"(read_?me|licen[cs]e|copying)\.txt", re.IGNORECASE)
_STRAY_SHARE = 0.1  # In a class folder, more files of another kind than this make a mix.


@dataclasses.dataclass
class _Folder:
    path: Path
    folders: list["_Folder"]
    files: dict[str, str | None]  # The kind of input that each may be an example of.
    kind: str = PICTURES  # Of the whole data set, once `_tree` has settled it.

    @property
    def examples(self) -> list[str]:
        return [name for name, kind in self.files.items() if kind == self.kind]

    @property
    def others(self) -> list[str]:
        return [name for name, kind in self.files.items() if kind != self.kind]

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

    def all_examples(self, root: Path) -> list[str]:
        """Returns paths from `root`, in an order that is the same everywhere."""
        found = []
        for folder in self.walk():
            prefix = "".join(f"{part}/" for part in folder.path.relative_to(root).parts)
            found += [prefix + name for name in folder.examples]
        return sorted(found, key=normal_name)


def read_unlabelled(path: Path, kinds: Set[str]) -> Collection:
    """Reads the examples at any depth below a folder. `kinds` are those that can be used."""
    tree = _tree(path, kinds)
    if not (names := tree.all_examples(path)):
        advice = " Give a CSV file by its own path." if _csv_files(tree) else ""
        raise UserError(f"{path} holds no {file_kinds.NOUNS[tree.kind]}.{advice}")
    files: list[Listed] = [path / name for name in names]
    return {UNSPLIT: Examples(str(path), files, names=names, kind=tree.kind)}


def read_labelled(
    path: Path, kinds: Set[str], read_table: Callable[[Path], Collection]
) -> Collection:
    """Reads class folders or CSV files, either of which may stand inside split folders."""
    tree = _tree(path, kinds, has_classes=True)
    top = _unwrapped(tree)
    lists = [(UNSPLIT, table) for table in _csv_files(tree)]
    if len(lists) > 1 and all(split_named_in(table.stem) for _, table in lists):
        lists = [(str(split_named_in(table.stem)), table) for _, table in lists]
    elif not lists:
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
        _require_no_loose_examples(top)
        for child in top.folders:
            inner = _unwrapped(child)
            if inner.folders or child.split == "train" or len(top.folders) == 1:
                collection[str(child.split)] = _read_classes(inner, path, child.split == "train")
            else:
                notes.append(f"{child.path} is not used, as it has no class folders.")
        if not collection:
            raise UserError(f"{path} has no class folders.")
    if others := [folder.path / name for folder in tree.walk() for name in folder.others]:
        noun = file_kinds.NOUNS[tree.kind] if tree.kind != TEXTS else "examples"
        notes.append(f"Files that are not {noun}: {len(others):,}, such as {min(others)}.")
    first = next(iter(collection))
    return collection | {first: dataclasses.replace(collection[first], notes=tuple(notes))}


def holds_tables(path: Path) -> bool:
    """Tells whether a folder's data is in CSV files, such as train.csv and test.csv."""
    if not path.is_dir():
        return False
    tree = _tree(path, frozenset(), has_classes=True)
    return any(map(_csv_files, tree.walk())) and not _may_hold_classes(_unwrapped(tree))


def _csv_files(folder: _Folder) -> list[Path]:
    for each in (folder, _unwrapped(folder)):
        if found := [name for name in each.others if name.lower().endswith(csv_files.SUFFIXES)]:
            return [each.path / name for name in found]
    return []


def _may_hold_classes(top: _Folder) -> bool:
    """Tells whether the examples lie in several folders, other than those of splits."""
    places = {
        tuple(name for name in folder.path.parts if not split_named_in(name))
        for folder in top.walk()
        if folder.examples
    }
    return len(places) > 1


def _read_lists(lists: list[tuple[str, Path]], read: Callable[[Path], Collection]) -> Collection:
    if len(dict(lists)) < len(lists):
        paths = ", ".join(str(path) for _, path in lists[:10])
        raise UserError(f"There are several lists. Give the one that has the labels: {paths}.")
    prefixes = {split: f"{split}/" if len(lists) > 1 else "" for split, _ in lists}
    # A list's own column of splits comes before the name of its folder.
    return {
        split if own == UNSPLIT else own: dataclasses.replace(part, prefix=prefixes[split])
        for split, path in lists
        for own, part in read(path).items()
    }


def _require_no_other_classes(
    tree: _Folder, table: Path, read: Callable[[Path], Collection]
) -> None:
    """Refuses folders such as part1 and part2, if a list sorts their files in another way."""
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


def _tree(path: Path, kinds: Set[str], has_classes: bool = False) -> _Folder:
    """Lists a folder. Its examples are of the one kind that can be used, or the most common."""
    folders = list(_scan(path).walk())
    wanted = None if len(kinds) > 1 else min(kinds & file_kinds.NOUNS.keys(), default=PICTURES)
    media = {_stem(name) for each in folders for name in each.files if file_kinds.is_media(name)}
    for folder in folders:
        is_beside_classes = has_classes and folder.folders and (folder.split or folder.path == path)
        has_photos = wanted == PICTURES and PICTURES in folder.files.values()
        for name, kind in folder.files.items():
            # A text that is named after a picture or a clip is its caption or its annotation.
            is_caption = wanted != TEXTS and _stem(name) in media
            is_note = kind == TEXTS and (is_caption or is_beside_classes)
            if is_note or (has_photos and kind != PICTURES):
                folder.files[name] = None
    counts = collections.Counter(kind for each in folders for kind in each.files.values() if kind)
    usual = max(file_kinds.NOUNS, key=counts.__getitem__)
    for folder in folders:
        folder.kind = wanted if wanted and (counts[wanted] or not counts) else usual
    return folders[0]


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _scan(path: Path, above: Set[Path] = frozenset()) -> _Folder:
    above = above | {path.resolve()} if above else {path.resolve(), *path.resolve().parents}
    folder = _Folder(path, [], {})
    with os.scandir(path) as listing:
        entries = sorted(listing, key=lambda entry: normal_name(entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _LITTER:
            continue
        child = path / entry.name
        if entry.is_symlink() and not child.exists():
            raise UserError(f"{child} is a link to {child.readlink()}, which does not exist.")
        if entry.is_dir():
            # A link back up would list the same files again, without end.
            if child.resolve() not in above and not _is_work_directory(child):
                folder.folders.append(_scan(child, above))
        elif entry.is_file():
            is_paperwork = _PAPERWORK.fullmatch(entry.name)
            folder.files[entry.name] = None if is_paperwork else file_kinds.of(child)
    return folder


def _is_work_directory(path: Path) -> bool:
    signs = ("workdir.json", "runs/*/result.json", "data/*/train/split.json")
    return any(any(path.glob(sign)) for sign in signs)


def _unwrapped(folder: _Folder) -> _Folder:
    """Steps into the lone folders that unpacking an archive leaves, as in train/train."""
    while len(folder.folders) == 1 and not folder.examples:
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
    _require_no_loose_examples(folder)
    _require_plain_classes(folder)
    names, labels, noun = [], [], file_kinds.NOUNS[folder.kind]
    for child in folder.folders:
        _require_one_kind(child, folder, root)
        if not (found := child.all_examples(root)) and must_fill:
            raise UserError(f"The class folder {child.path} holds no {noun}.")
        names += found
        labels += [child.name] * len(found)
    if not names:
        raise UserError(
            f"{folder.path} has neither a sub-folder of {noun} for each class nor IDX files."
        )
    files: list[Listed] = [root / name for name in names]
    return Examples(str(folder.path), files, np.array(labels), names, kind=folder.kind)


def _require_one_kind(of_class: _Folder, parent: _Folder, root: Path) -> None:
    """Refuses files of another kind, unless they are strays or are named after an example."""
    own = of_class.all_examples(root)
    stems, foreign = {_stem(Path(name).name) for name in own}, collections.defaultdict(list)
    for folder in of_class.walk():
        for name in folder.others:
            if (kind := folder.files[name]) and _stem(name) not in stems:
                foreign[kind].append((folder.path / name).relative_to(root).as_posix())
    for kind, names in foreign.items():
        is_lone_note = kind == TEXTS and len(names) == 1
        if len(names) > _STRAY_SHARE * len(own) and not is_lone_note:
            sample = (own or parent.all_examples(root) or ["another split"])[0]
            raise file_kinds.mixed(root, {parent.kind: sample, kind: names[0]})


def _require_no_loose_examples(folder: _Folder) -> None:
    if folder.examples:
        raise UserError(
            f"{folder.path / folder.examples[0]} has no class. Put it in its class's sub-folder."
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
