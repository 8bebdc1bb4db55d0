"""The files that `--code` names, and the short names that they define."""

import ast
import contextlib
from collections.abc import Sequence
from pathlib import Path

from abstraction_jax import files
from abstraction_jax.errors import UserError
from abstraction_jax.files import Location
from abstraction_jax.settings import listed
from abstraction_jax.variants import definitions, registry


class Code:
    """Runs the files when it is created, so that models and runs which need them can be used."""

    def __init__(self, paths: Location | Sequence[Location] = ()) -> None:
        self._names = {path: registry.load(_read(files.path_of(path))) for path in listed(paths)}

    @property
    def names(self) -> list[str]:
        return [name for names in self._names.values() for name in names]

    def full_name(self, name: str) -> str:
        """Adds the digest to a name that the files define, and returns any other name as it is."""
        found = {names[name]: path for path, names in self._names.items() if name in names}
        if len(found) > 1:
            first, second, *_ = found.values()
            raise UserError(f"Both {first} and {second} define {name}. Rename one of them.")
        return next(iter(found), name)


def _read(path: Path) -> registry.File:
    if path.suffix != ".py":
        raise UserError(f"code must name Python files, which end in .py, and not {path}.")
    text = files.read_text(path)
    with contextlib.suppress(SyntaxError):  # Loading it reports that.
        for module in definitions.imported_modules(ast.parse(text)):
            if (beside := path.parent / f"{module.replace('.', '/')}.py").is_file():
                raise UserError(
                    f"{path} imports {beside}, whose edits could not be noticed. Move what it "
                    "needs into the file itself."
                )
    return registry.File(str(path), text)
