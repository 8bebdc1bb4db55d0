"""Keeps the few examples that a report shows, since only a training command has the originals."""

import base64
from collections.abc import Iterable
from pathlib import Path

from abstraction_jax import files
from abstraction_jax.data.originals import Originals
from abstraction_jax.store.workdir import Store, read_note


def keep(store: Store, content: str, originals: Originals, rows: Iterable[int]) -> None:
    """Adds previews of some rows, counted through all splits, to the data set `content`."""
    entries = read_note(_path(store, content))
    for row in (row for row in rows if str(row) not in entries):
        if isinstance(shown := originals.shown(row), str):
            entries[str(row)] = {"text": shown}
        else:
            entries[str(row)] = {"file": base64.b64encode(shown).decode()}
    files.write_json(_path(store, content), entries)


def read(store: Store, content: str) -> dict[int, bytes | str]:
    return {
        int(row): entry["text"] if "text" in entry else base64.b64decode(entry["file"])
        for row, entry in read_note(_path(store, content)).items()
    }


def _path(store: Store, content: str) -> Path:
    return store.data / content / "previews.json"
