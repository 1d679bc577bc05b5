"""The best low-rank linear map, in closed form."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use: importing scikit-learn takes longer than most fits.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
