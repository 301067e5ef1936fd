"""Reading a NetCDF file that has a variable for each band as one raster."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.imagery.bands import parse_name

DRIVER = "netCDF"
SUFFIXES = (".nc", ".nc4")
DIMENSION_TAG = "NETCDF_DIM_"
TIMES = ("time", "t", "date", "day", "month", "year")


def as_one_raster(path: Path, container: Any) -> Any:
    """Return a NetCDF dataset itself if it has one variable, or else close it and open its variables as a VRT.

    Raise `InputError` if it holds several dates.
    """
    with ExitStack() as opened:
        opened.callback(container.close)
        if not (names := container.subdatasets):
            _refuse_dates(path, container)
            opened.pop_all()
            return container
        limits.check(path, "variables", len(names), 4 * limits.BANDS, "Keep the bands that you need, with ncks -v.")
        # GDAL's own spelling has the path in quotes, which rasterio's list leaves out.
        names = [name for key, name in container.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
        variables = {name: opened.enter_context(rasterio.open(name)) for name in names}
        shapes = Counter(variable.shape for variable in variables.values())
        shape = max(shapes, key=lambda shape: (min(shape) > 2, shapes[shape], shape))  # bounds have two columns
        variables = {name: variable for name, variable in variables.items() if variable.shape == shape}
        for variable in variables.values():
            _refuse_dates(path, variable)
        return rasterio.open(tostring(_stack(variables), encoding="unicode"))


def _refuse_dates(path: Path, variable: Any) -> None:
    """Raise `InputError` if a variable's bands are dates, which would otherwise be read as colours."""
    if variable.count > 1 and any(key.lower().removeprefix(DIMENSION_TAG.lower()) in TIMES for key in variable.tags(1)):
        raise InputError(
            f"{path}: holds {variable.count} dates. Save each date as a file of its own (ncks -d time,0), "
            "and add each as a survey."
        )


def _stack(variables: dict[str, Any]) -> Element:
    """Describe the bands of variables of one shape as a VRT, with their names, tags, scales and no-data values."""
    placed = max(variables.values(), key=lambda variable: (bool(variable.crs), not variable.transform.is_identity))
    dtype = np.result_type(*(variable.dtypes[0] for variable in variables.values()))
    root = Element("VRTDataset", rasterXSize=str(placed.width), rasterYSize=str(placed.height))
    if placed.crs:
        SubElement(root, "SRS").text = placed.crs.to_wkt()
    if not placed.transform.is_identity:
        SubElement(root, "GeoTransform").text = ",".join(map(repr, placed.transform.to_gdal()))
    for name, variable in variables.items():
        for index in range(variable.count):
            band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype.name]])
            tags = variable.tags(index + 1)
            texts = [name.rpartition(":")[2].rpartition("/")[2], tags.get("long_name", "")]
            SubElement(band, "Description").text = next((text for text in texts if parse_name(text).word), texts[0])
            numbers = variable.nodatavals[index], variable.scales[index], variable.offsets[index]
            for tag, number in zip(("NoDataValue", "Scale", "Offset"), numbers, strict=True):
                if number is not None:
                    SubElement(band, tag).text = repr(number)
            metadata = SubElement(band, "Metadata")
            for key, text in tags.items():
                SubElement(metadata, "MDI", key=key).text = text
            source = SubElement(band, "SimpleSource")
            SubElement(source, "SourceFilename").text = name
            SubElement(source, "SourceBand").text = str(index + 1)
    return root
