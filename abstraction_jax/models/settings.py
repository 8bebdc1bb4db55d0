"""A setting of a kind of column, such as a CNN's window. Each also becomes a flag."""

from typing import Any, NamedTuple

from abstraction_jax.errors import UserError, require_range, suggestion


class Setting(NamedTuple):
    default: str | int | bool
    help: str
    choices: tuple[str, ...] = ()
    limits: tuple[int, int] | None = None

    def require_valid(self, name: str, value: Any) -> None:
        if self.limits:
            require_range(name, value, *self.limits)
        if self.choices and value not in self.choices:
            raise UserError(
                f"{name} must be one of {', '.join(self.choices)}, not {value!r}."
                f"{suggestion(value, self.choices)}"
            )
