"""The size of GDAL's block cache, which is one for the whole process and by default 5% of its memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rasterio.env import get_gdal_config, set_gdal_config

_lock = threading.Lock()
_wishes: list[int] = []
_original: list[int] = []


@contextmanager
def block_cache(size: int) -> Iterator[None]:
    """While readers are at work the largest wish, in bytes, holds. After the last, the old size is back."""
    with _lock:
        if not _wishes:
            _original[:] = [get_gdal_config("GDAL_CACHEMAX")]
        _wishes.append(size)
        set_gdal_config("GDAL_CACHEMAX", max(_wishes))
    try:
        yield
    finally:
        with _lock:
            _wishes.remove(size)
            set_gdal_config("GDAL_CACHEMAX", max(_wishes or _original))
