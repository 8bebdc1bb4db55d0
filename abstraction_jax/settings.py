"""A setting is declared once. Its flag, its columns, its help and its check derive from that."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from abstraction_jax.errors import UserError, require_range, suggestion
from abstraction_jax.variants.registry import is_variant

MAX_SEED = 2**32 - 1  # JAX keeps 32 bits of a seed, so larger ones would repeat smaller ones.

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}

Limits = tuple[float, float]


class Numbers(tuple[float, ...]):
    """The type of a list of numbers. The word none is the empty one."""


class Objects(tuple[object, ...]):
    """The type of a list of names, in which Python may also give the things themselves."""


class Setting(NamedTuple):
    type: type  # str, int, float, bool, Numbers, tuple for names, object or Objects
    help: str
    limits: Limits | None = None
    choices: tuple[str, ...] = ()
    default: Any = None  # None if it depends on other settings. The help then says how.
    takes_code: bool = False  # Whether a name from a user's code may stand for one of the choices.

    @classmethod
    def of(
        cls, default: Any, help: str, limits: Limits | None = None, choices: tuple[str, ...] = ()
    ) -> "Setting":
        return cls(type(default), help, limits, choices, default)

    @property
    def full_help(self) -> str:
        choices = f": {', '.join(self.choices)}" if self.choices else ""
        choices += ", or a name from --code" if self.takes_code else ""
        is_stated = self.default in (None, "") or self.help.endswith("]")
        default = "" if is_stated else f" [{str(self.default).lower()}]"
        return self.help + choices + default

    def parse(self, name: str, value: object) -> Any:
        """Returns a typed and checked value from text, or from a Python value."""
        if self.takes_code:  # It is checked once the code is loaded.
            return parse(str, name, value)
        typed = parse(self.type, name, str(value).lower() if self.choices else value)
        self.check(name, typed)
        return typed

    def check(self, name: str, value: Any, names_in_code: Sequence[str] = ()) -> None:
        if self.limits:
            for number in listed(value):
                require_range(name, number, *self.limits)
        if self.choices and not (value in self.choices or (self.takes_code and is_variant(value))):
            other = ", or a name from --code" if self.takes_code else ""
            raise UserError(
                f"{name} must be one of {', '.join(self.choices)}{other}, not {value!r}."
                f"{suggestion(value, [*self.choices, *names_in_code])}"
            )


def setting(
    default: Any,
    help: str,
    limits: Limits | None = None,
    choices: tuple[str, ...] = (),
    takes_code: bool = False,
) -> Any:
    """Declares a field of a `Settings` dataclass."""
    declared = Setting(type(default), help, limits, choices, default, takes_code)
    return dataclasses.field(default=default, metadata={Setting: declared})


def optional(
    type: type, help: str, limits: Limits | None = None, choices: tuple[str, ...] = ()
) -> Any:
    """Declares a field that is None unless it is given."""
    return dataclasses.field(default=None, metadata={Setting: Setting(type, help, limits, choices)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """A dataclass whose fields are declared with `setting`, and checked."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            if (value := getattr(self, name)) is not None:
                declared.check(name, value)

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {field.name: field.metadata[Setting] for field in dataclasses.fields(cls)}

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Any:
        """Reads stored values. One that is missing was off, or did not exist yet."""
        return cls(**{name: values.get(name, s.type()) for name, s in cls.declared().items()})


def parse(wanted: type, name: str, value: object) -> Any:
    if wanted is Numbers:
        texts = (text for text in parse(tuple, name, value) if text.lower() != "none")
        return tuple(parse(float, name, text) for text in texts)
    if wanted in (tuple, Objects):
        items = value.split(",") if isinstance(value, str) else listed(value)
        found = (parse(str if wanted is tuple else object, name, item) for item in items)
        return tuple(item for item in found if not isinstance(item, str) or item)
    if wanted is object and not (isinstance(value, str | os.PathLike) or callable(value)):
        return value
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value).strip()
    if callable(value):
        raise UserError(f"{name} takes a name. Give the file that defines it as code=FILE.py.")
    if wanted in (str, object):
        return text
    if wanted is bool and text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    if wanted is not bool and re.fullmatch(r"[-+]?[\d_.]+([eE][-+]?\d+)?", text):
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if math.isfinite(number) and (wanted is float or number.is_integer()):
            return wanted(number)
    raise UserError(f"{name} must be {_TYPE_NAMES[wanted]}, not {text!r}.")


def listed(value: Any) -> list[Any]:
    """Lets the Python API take one item where it takes a list."""
    return list(value) if isinstance(value, list | tuple) else [value]
