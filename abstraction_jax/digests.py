"""Short content hashes, which name runs and identify data and weights."""

import hashlib
import json
from typing import Any


def digest(description: object, *arrays: Any) -> str:
    """Hashes a JSON-like description together with the type, shape and bytes of each array."""
    import numpy as np  # Here, since --help gets to this module and need not wait for NumPy.

    state = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for array in map(np.ascontiguousarray, arrays):
        state.update(f"{array.dtype.str}{array.shape}".encode())
        state.update(array.data)
    return state.hexdigest()[:16]
