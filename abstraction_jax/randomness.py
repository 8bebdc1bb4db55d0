"""Random keys with addresses: a key depends on what it is for, never on what was drawn before."""

import zlib

import jax


def key_at(seed: int, *address: str | int) -> jax.Array:
    """Returns the key at an address such as `("weights", "ang_crs", 0)`."""
    # Named, so that a user's choice of default generator cannot change a run.
    key = jax.random.key(seed, impl="threefry2x32")
    for part in address:
        key = jax.random.fold_in(key, zlib.crc32(part.encode()) if isinstance(part, str) else part)
    return key
