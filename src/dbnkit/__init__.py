"""Dynamic Bayesian networks for speech, language and other sequences."""

import lazy_loader

__version__ = "0.3.0"

# The public names, listed in __init__.pyi, load on first use: Numba is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
