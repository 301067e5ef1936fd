"""Map an invasive water weed, or any other cover, in aerial images from few labels.

The names here, in `egeria_al.ensemble` and in `egeria_al.experiments` are public. Begin with `Project`.
"""

import lazy_loader

__version__ = "0.1.0"

# The names are listed in __init__.pyi. They load on first use, so that `egeria --help` does not wait for GDAL.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
