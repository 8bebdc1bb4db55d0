"""Architecture names such as `BA-0-50-50`, their settings, and which layers read what.

Layers are located by *depth*, counted back from the output: the output has depth 0 and the last
hidden layer depth 1. A block's layer at depth d reads its bases' layers at depth d + 1.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from abstraction_jax.errors import UserError
from abstraction_jax.models.kinds import KINDS, network_class

if TYPE_CHECKING:
    from abstraction_jax.models.network import Network

MAX_LAYERS = 64
MAX_WIDTH = 100_000

Units = tuple[int, ...]  # How many values each hidden layer exposes, first layer first.


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A kind of column, and the widths of its hidden layers from first to last.

    `settings` holds only those that differ from the kind's defaults, sorted by name.
    """

    kind: str
    widths: tuple[int, ...]
    settings: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def parse(cls, name: str, /, **settings: Any) -> "Architecture":
        kind, *widths = name.strip().upper().split("-")
        if (
            kind not in KINDS
            or not widths
            or not all(re.fullmatch("[0-9]{1,9}", w) for w in widths)
        ):
            raise UserError(
                f"Malformed architecture {name!r}. Give a kind ({', '.join(KINDS)}) and the "
                "widths of its hidden layers, such as NN-200-100-50 or BA-0-50-50."
            )
        if len(widths) > MAX_LAYERS or max(map(int, widths)) > MAX_WIDTH:
            raise UserError(f"{name} exceeds {MAX_LAYERS} layers or {MAX_WIDTH:,} units a layer.")
        return cls(kind, tuple(map(int, widths))).changed(**settings)

    def __post_init__(self) -> None:
        if 0 in self.widths and not self.is_block:
            raise UserError(f"{self} has a layer of width 0, which only a block (BA) may have.")
        if any(self.widths[: self.widths.count(0)]):
            raise UserError(f"In {self} a layer of width 0 follows units. Zero widths come first.")

    def __str__(self) -> str:
        return "-".join([self.kind, *map(str, self.widths)])

    def __getitem__(self, name: str) -> Any:
        return dict(self.settings).get(name, network_class(self.kind).SETTINGS[name].default)

    def __contains__(self, name: str) -> bool:
        return name in network_class(self.kind).SETTINGS

    def changed(self, **settings: Any) -> "Architecture":
        known = network_class(self.kind).SETTINGS
        for name, value in settings.items():
            if name not in known:
                raise UserError(f"{self} has no setting {name}. It has {', '.join(known)}.")
            known[name].require_valid(name, value)
        every = sorted((dict(self.settings) | settings).items())
        unusual = tuple((name, value) for name, value in every if value != known[name].default)
        return dataclasses.replace(self, settings=unusual)

    def network(self, classes: int) -> "Network":
        return network_class(self.kind)(self, classes)

    @property
    def is_block(self) -> bool:
        return self.kind == "BA"

    @property
    def reads_input(self) -> bool:
        return self.widths[0] > 0

    @property
    def hidden(self) -> dict[int, int]:
        """The width at each depth that has units, first layer first."""
        depths = range(len(self.widths), 0, -1)
        return {depth: width for depth, width in zip(depths, self.widths, strict=True) if width}

    def reads(self, depth: int) -> tuple[int, ...]:
        """Returns the depths of the bases that the layer at `depth` reads."""
        wiring = self["wiring"] if self.is_block else "aligned"
        skipped = tuple(range(len(self.widths), depth, -1))
        if wiring == "aligned" or depth != max(self.hidden, default=0) or not skipped:
            return (depth + 1,)
        return skipped[:1] if wiring == "first" else skipped

    def lateral_widths(self, bases: Sequence[Units]) -> dict[int, int]:
        """Returns how many of the bases' units this column reads at each of their depths."""
        read = [d for depth in (*self.hidden, 0) for d in self.reads(depth)]
        widths = {d: sum(units[-d] for units in bases if d <= len(units)) for d in read}
        if not self.reads_input and not widths[read[0]]:
            raise UserError(
                f"The first layer of {self} has no input: the layer before it has width 0, and no "
                f"base has units {read[0]} layer(s) before its output. Use deeper bases, or fewer "
                "zero widths."
            )
        return {depth: width for depth, width in widths.items() if width}
