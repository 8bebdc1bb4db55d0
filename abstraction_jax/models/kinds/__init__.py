"""The networks of each kind of column. `architecture.KINDS` names them."""

import pkgutil

from abstraction_jax.models.architecture import KINDS, Architecture
from abstraction_jax.models.network import Network


def network_of(arch: Architecture, classes: int) -> Network:
    return pkgutil.resolve_name(f"{__name__}.{KINDS[arch.kind].network}")(arch, classes)
