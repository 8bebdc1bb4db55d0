"""The kinds of column. Each is one file here, and one line in `KINDS`."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from abstraction_jax.models.network import Network

# By name, because each kind's module imports `Architecture`, which needs this table.
KINDS = {
    "NN": "dense:DenseColumn",
    "BA": "dense:BlockColumn",
    "CNN": "convolutional:ConvolutionalColumn",
    "RBF": "radial:RadialColumn",
}


def network_class(kind: str) -> type["Network"]:
    return pkgutil.resolve_name(f"{__name__}.{KINDS[kind]}")
