"""Expands `--flagfile`. absl's own reader silently drops a flag on a slightly wrong line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from abstraction_jax import shipped
from abstraction_jax.errors import UserError

_MAX_BYTES = 1_000_000
_FLAG = re.compile(
    r"""--?(?P<name>[A-Za-z][\w-]*)
        (\s*=\s*("(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>.*?)))?
        (\s+\#(\s.*)?)?""",
    re.VERBOSE,
)


def expand(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each argument with the place that it came from, which is empty outside a file."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in ("--flagfile", "-flagfile"):
            yield from _read(shipped.locate(value if equals else next(remaining, "")), ())
        else:
            yield argument, ""


def _read(path: Path, including: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
    from abstraction_jax import files  # It imports NumPy, for which --help need not wait.

    if path.resolve() in including:
        raise UserError(f"The flag file {path} includes itself.")
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is too large for a flag file. The limit is {_MAX_BYTES:,} bytes.")
    for number, line in enumerate(map(str.strip, files.read_text(path).split("\n")), start=1):
        if not line or line.startswith(("#", "//")):
            continue
        where, match = f"{path}, line {number} ({line})", _FLAG.fullmatch(line)
        if not match:
            raise UserError(f"{where}: write one flag a line, as --name=value.")
        if re.search(r"""\s(--\w|#|\\$)|^["'#“‘]""", match["bare"] or ""):  # noqa: RUF001
            raise UserError(
                f"{where}: write one flag a line, and a space after the # of a comment. If all of "
                "this is one value, put it in straight quotes."
            )
        value = next((v for v in match.group("double", "single", "bare") if v is not None), None)
        if match["name"] == "flagfile" and value:
            beside = path.parent / value
            nested = beside if beside.exists() else shipped.locate(value)
            yield from _read(nested, (*including, path.resolve()))
        else:
            yield f"--{match['name']}" + ("" if value is None else f"={value}"), where
