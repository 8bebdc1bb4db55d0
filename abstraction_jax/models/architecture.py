"""Architecture names such as `BA-0-50-50`, the kinds of column, and their settings."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from abstraction_jax.errors import UserError
from abstraction_jax.models import wiring
from abstraction_jax.settings import Setting
from abstraction_jax.variants import registry

MAX_LAYERS = 64
MAX_WIDTH = 100_000

Units = tuple[int, ...]  # How many values each hidden layer exposes, first layer first.


class Kind(NamedTuple):
    network: str  # Its class in `models/kinds`, as "module:Class". A closed form has none.
    settings: Mapping[str, Setting]
    recipe: Mapping[str, Any] = {}  # Defaults that replace those of the task.


_ANY = {"bagging": Setting.of(1, "average this many networks, each on its own resample", (1, 100))}
_DENSE = _ANY | {
    "activation": Setting.of(
        "relu", "the hidden units", choices=("relu", "leaky", "parametric", "softplus", "sigmoid")
    )
}
_BLOCK = _DENSE | {
    "wiring": Setting(
        str, "BA: what each layer reads", None, (*wiring.WIRINGS,), "aligned", takes_code=True
    )
}
_CONVOLUTIONAL = _DENSE | {
    "window": Setting.of(3, "CNN: the side of a convolution's window", (1, 11)),
    "stride": Setting.of(1, "CNN: pixels from one window to the next", (1, 8)),
    "pooling": Setting.of("max", "CNN: after each convolution", None, ("max", "average", "none")),
    "dense_layers": Setting.of(1, "CNN: how many of the last layers are dense", (0, 63)),
}
_RADIAL = _ANY | {
    "centres": Setting.of("kmeans", "RBF: placement", None, ("kmeans", "random", "competitive")),
    "width_rule": Setting.of("neighbour", "RBF: how the width is set", None, ("neighbour", "span")),
    "tune_centres": Setting.of(False, "RBF: afterwards, fine-tune centres and output together"),
}
_CLOSED_FORM = {
    "with_input": Setting.of(
        False, "KERNEL, LINEAR: also read the input [true without pretrained bases]"
    )
}
KERNEL, LINEAR = CLOSED_FORMS = "KERNEL", "LINEAR"
KINDS = {
    "NN": Kind("dense:DenseColumn", _DENSE),
    "BA": Kind("dense:DenseColumn", _BLOCK),
    # Summed over thousands of positions, the sparsity term would outweigh the loss.
    "CNN": Kind("convolutional:ConvolutionalColumn", _CONVOLUTIONAL, {"sparsity": 0.0}),
    # Radial units are weak and alike, so the output needs large weights and a high learning rate.
    "RBF": Kind(
        "radial:RadialColumn",
        _RADIAL,
        {"sparsity": 0.0, "weight_decay": 0.0, "learning_rate": 0.03},
    ),
    **dict.fromkeys(CLOSED_FORMS, Kind("", _CLOSED_FORM)),
}


def kind_of(name: str) -> Kind:
    """Returns one of `KINDS`, or the record of a user's class."""
    if name in KINDS:
        return KINDS[name]
    return Kind(name, _BLOCK if getattr(registry.lookup(name), "IS_BLOCK", False) else _DENSE)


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
        kind, *widths = name.strip().split("-")
        kind = kind if registry.is_variant(kind) else kind.upper()
        if (
            not (kind in KINDS or registry.is_variant(kind))
            or bool(widths) == (kind in CLOSED_FORMS)
            or not all(re.fullmatch("[0-9]{1,9}", w) for w in widths)
        ):
            raise UserError(
                f"Malformed architecture {name!r}. Give a kind ({', '.join(KINDS)}, or a class "
                "from --code) and the widths of its hidden layers, such as NN-200-100-50 or "
                "BA-0-50-50. KERNEL and LINEAR have none."
            )
        if len(widths) > MAX_LAYERS or any(int(width) > MAX_WIDTH for width in widths):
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
        return dict(self.settings).get(name, kind_of(self.kind).settings[name].default)

    def __contains__(self, name: str) -> bool:
        return name in kind_of(self.kind).settings

    def changed(self, **settings: Any) -> "Architecture":
        known = kind_of(self.kind).settings
        for name, value in settings.items():
            if name not in known:
                raise UserError(f"{self} has no setting {name}. It has {', '.join(known)}.")
            known[name].check(name, value)
        every = sorted((dict(self.settings) | settings).items())
        unusual = tuple((name, value) for name, value in every if value != known[name].default)
        return dataclasses.replace(self, settings=unusual)

    @property
    def is_block(self) -> bool:
        return "wiring" in self or self.is_closed_form

    @property
    def is_closed_form(self) -> bool:
        return self.kind in CLOSED_FORMS

    @property
    def reads_input(self) -> bool:
        return bool(self["with_input"]) if self.is_closed_form else self.widths[0] > 0

    @property
    def hidden(self) -> dict[int, int]:
        """The width at each depth that has units, first layer first."""
        depths = range(len(self.widths), 0, -1)
        return {depth: width for depth, width in zip(depths, self.widths, strict=True) if width}

    def reads(self, depth: int) -> tuple[int, ...]:
        """Returns the depths of the bases that the layer at `depth` reads."""
        return wiring.reads(dict(self.settings).get("wiring", "aligned"), self.widths, depth)

    def lateral_widths(self, bases: Sequence[Units]) -> dict[int, int]:
        """Returns how many of the bases' units this column reads at each of their depths."""
        read = [d for depth in (*self.hidden, 0) for d in self.reads(depth)]
        widths = {d: sum(units[-d] for units in bases if d <= len(units)) for d in read}
        first = self.reads(max(self.hidden, default=0))
        if not self.reads_input and not any(widths[depth] for depth in first):
            cause = "its wiring gives it nothing"
            if first:
                cause = f"no base has units {first[0]} layer(s) before its output"
            raise UserError(
                f"The first layer of {self} has no input: the layer before it has width 0, and "
                f"{cause}. Use deeper bases, or fewer zero widths."
            )
        return {depth: width for depth, width in widths.items() if width}
