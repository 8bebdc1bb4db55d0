"""What this package needs of JAX's global state."""

import contextlib
import os
import sys
from collections.abc import Iterator

from abstraction_jax.errors import UserError

_forked_after_use = False


def has_opened_devices() -> bool:
    # JAX has no public way to ask this without opening them.
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bool(bridge._backends)


def platform() -> str:
    """Returns the kind of device on which new work runs. It may open the devices."""
    import jax

    chosen = jax.config.values["jax_default_device"]
    return getattr(chosen, "platform", chosen) or jax.default_backend()


def has_opened(kind: str) -> bool:
    """Asks without opening a device, as a network must: the workers' parent traces it too."""
    return has_opened_devices() and platform() == kind


@contextlib.contextmanager
def usable() -> Iterator[None]:
    """Keeps JAX's options from changing a result, and raises where JAX would hang."""
    import jax

    if _forked_after_use:
        raise UserError(
            "This process was forked after JAX had run, and JAX would hang in it. Start processes "
            "with multiprocessing.get_context('spawn')."
        )
    with jax.enable_x64(False), jax.threefry_partitionable(True):
        yield


def _note_fork() -> None:
    global _forked_after_use
    _forked_after_use = has_opened_devices()


os.register_at_fork(after_in_child=_note_fork)
