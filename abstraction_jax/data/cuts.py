"""How a task is cut from a data set, written after its path: `fashion:classes=0/1:rotate=90`."""

import dataclasses
import re
from pathlib import Path

from abstraction_jax.data.labels import normal_name
from abstraction_jax.errors import UserError, require_range
from abstraction_jax.settings import MAX_SEED

_OPTION = re.compile(r":(\w+)=")
_OPTIONS = {"classes", "rotate", "permute", "name", "label", "text", "ignore", "group"}
_GENERIC_NAMES = ("data", "dataset", "images", "raw", "train")


@dataclasses.dataclass(frozen=True)
class Cut:
    """A subset of the classes, a rotation in degrees, and the seed of a permutation."""

    name: str
    classes: tuple[str, ...] = ()
    rotate: float = 0.0
    permute: int | None = None
    label: str | None = None  # The column of a CSV file that has the classes.
    ignore: tuple[str, ...] = ()  # Its columns to leave out.
    group: str | None = None  # Its column that says which examples belong together.
    text: str | None = None  # Its column that has the texts.

    def __post_init__(self) -> None:
        require_range("rotate", self.rotate, -360, 360)
        require_range("permute", self.permute or 0, 0, MAX_SEED)


def path_in(text: str) -> str:
    """Returns what stands before a task's options."""
    return _OPTION.split(text)[0]


def parse(text: str) -> tuple[Path, Cut]:
    """Splits a task into its path and its cut. Unless named, it is called after both."""
    location, *rest = _OPTION.split(text)
    options = dict(zip(rest[::2], rest[1::2], strict=True))
    if not set(options) <= _OPTIONS or 2 * len(options) < len(rest):
        raise UserError(
            f"In {text!r}, the path may be followed by :classes=A/B, :rotate=DEGREES, "
            ":permute=SEED, :label=COLUMN, :text=COLUMN, :ignore=A/B, :group=COLUMN and "
            ":name=NAME, each once."
        )
    classes = sorted({normal_name(name.strip()) for name in options.get("classes", "").split("/")})
    try:
        rotate = float(options.get("rotate", 0))
        permute = int(options["permute"]) if "permute" in options else None
    except ValueError as error:
        raise UserError(f"In {text!r}, rotate takes a number and permute a whole one.") from error

    path = Path(location).expanduser()
    whole = path.resolve()
    name = whole.name if path.is_dir() else whole.stem
    if name.lower() in _GENERIC_NAMES:
        name = f"{whole.parent.name}/{name}"
    for option in ("label", "text", "ignore", "group"):
        if options.get(option) == "":
            raise UserError(f"In {text!r}, :{option}= needs the name of a column.")
    name += f":classes={'/'.join(classes)}" if "classes" in options else ""
    name += f":rotate={rotate:g}" if rotate else ""
    name += f":permute={permute}" if permute is not None else ""
    chosen = tuple(classes) if "classes" in options else ()
    ignore = tuple(options["ignore"].split("/")) if "ignore" in options else ()
    name = normal_name(options.get("name") or name)
    label, group = options.get("label"), options.get("group")
    return path, Cut(name, chosen, rotate, permute, label, ignore, group, options.get("text"))
