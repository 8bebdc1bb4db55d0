"""The networks of each kind of column. `architecture.KINDS` names them."""

import pkgutil

from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import KINDS, Architecture
from abstraction_jax.models.network import Network
from abstraction_jax.variants import registry


def network_of(arch: Architecture, classes: int) -> Network:
    if arch.kind in KINDS:
        return pkgutil.resolve_name(f"{__name__}.{KINDS[arch.kind].network}")(arch, classes)
    kind = registry.lookup(arch.kind)
    if not (isinstance(kind, type) and issubclass(kind, Network)):
        raise UserError(
            f"The kind {registry.short_name(arch.kind)} must be a subclass of "
            "abstraction_jax.models.network.Network."
        )
    with registry.blaming(arch.kind):
        return kind(arch, classes)
