"""Learn a new task with a small block of units that reads frozen networks. See docs/python.md."""

import lazy_loader

from abstraction_jax import jax_state as jax_state  # It must be there before any fork.

__version__ = "0.5.0"

# The names are listed in __init__.pyi. Loading them on first use lets --help answer without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("BlockClassifier")  # `import *` must work without scikit-learn.
