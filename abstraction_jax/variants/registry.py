"""The variants that this process has loaded, by their full names, such as `lion@5c1e07aa`.

Runs, results and model files hold only that name. Looking one up never reads a file, so nothing
that is stored can make code run. Only `load` does, for a file that the user has named.
"""

import ast
import contextlib
import re
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from abstraction_jax.digests import digest
from abstraction_jax.errors import UserError
from abstraction_jax.variants import definitions

_FULL_NAME = re.compile(r"\w+@[0-9a-f]{8}")


class File(NamedTuple):
    """A file's text as the command first read it. Workers use this, and so miss later edits."""

    path: str
    text: str


class MissingCodeError(UserError):
    """Something needs a variant whose file has not been named, or has been edited since."""


class _Variant(NamedTuple):
    value: Any
    file: File


_variants: dict[str, _Variant] = {}
_names: dict[File, dict[str, str] | None] = {}  # None while the file runs.


def is_variant(name: object) -> bool:
    return isinstance(name, str) and bool(_FULL_NAME.fullmatch(name))


def short_name(name: str) -> str:
    return name.partition("@")[0]


def load(file: File) -> dict[str, str]:
    """Runs a file, once. Returns the full name of each of its functions and classes."""
    if file not in _names:
        _names[file] = None
        try:
            _names[file] = _run(file)
        except BaseException:
            del _names[file]
            raise
    if (names := _names[file]) is None:
        raise UserError(
            f"{file.path} names itself as code. Put that call under `if __name__ == '__main__':`."
        )
    return names


def loaded_files() -> list[File]:
    return list(dict.fromkeys(variant.file for variant in _variants.values()))


def lookup(name: str) -> Any:
    return _variant(name).value


def file_of(name: str) -> File:
    return _variant(name).file


@contextlib.contextmanager
def blaming(name: str = "") -> Iterator[None]:
    """Turns an exception from a user's code into one line that says where it is.

    Args:
        name: the variant to blame if the traceback never enters the user's file, as happens when
            its function takes the wrong arguments.
    """
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        paths = {file.path for file in _names}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        if frames:
            where = f"{frames[-1].filename}, line {frames[-1].lineno}"
        elif is_variant(name):
            where = f"{short_name(name)} in {file_of(name).path}"
        else:
            raise
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{where}: {type(error).__name__}: {cause}") from error


def _run(file: File) -> dict[str, str]:
    try:
        tree = ast.parse(file.text)
        program = compile(tree, file.path, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise UserError(f"{file.path}, line {error.lineno}: SyntaxError: {error.msg}") from error
    module = types.ModuleType(f"abstraction_jax_code_{digest(file)}")
    module.__file__, sys.modules[module.__name__] = file.path, module  # Dataclasses look there.
    with blaming():
        exec(program, vars(module))
    statements, names = definitions.statements(tree), {}
    for name, value in vars(module).items():
        if callable(value):
            names[name] = f"{name}@{digest(definitions.source_of(name, statements))[:8]}"
            _variants[names[name]] = _Variant(value, file)
    return names


def _variant(name: str) -> _Variant:
    if name in _variants:
        return _variants[name]
    short = short_name(name)
    if others := [each.file.path for n, each in _variants.items() if short_name(n) == short]:
        raise MissingCodeError(
            f"{short} in {others[-1]} is not the version that is needed, {name}. The work "
            f"directory that trained it keeps that one as code/{name}.py. Give it as --code."
        )
    raise MissingCodeError(
        f"{short} is defined in a user's own Python file, which runs only if you name it. If you "
        "trust that file, give --code=FILE.py (in Python, code=)."
    )
