"""Measure how well `add` lines flights up, on real later dates with known shifts and warps added.

    python tools/measure_alignment.py ../shared/dates

Each set is a folder with `first/` and `later-*/`. The true offset of a real later date is not known, so the error of a
moved copy is taken against the position found for the date itself. For a copy of the first date it is the true error.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scipy.ndimage import map_coordinates

from egeria_al import Project

# For each pixel of a copy, as shares of its width and height: how many pixels away its ground lies in the original.
MOVES = {
    "shift": lambda x, y: (12.4 + 0 * x, -7.3 + 0 * y),
    "far": lambda x, y: (-28 + 0 * x, 14 + 0 * y),
    "turn": lambda x, y: (4 + 12 * (y - 0.5), -12 * (x - 0.5)),
    "warp": lambda x, y: (3 + 5 * np.sin(5 * y), 4 * np.cos(4 * x) + 6 * (x - 0.5) * (y - 0.5)),
}


def write_copy(source, path, move, is_regridded=False):
    """Write a moved copy of an image; with `is_regridded`, in degrees and with pixels 1.5 times as large."""
    with rasterio.open(source) as file:
        pixels, profile = file.read(), file.profile | {"compress": "deflate", "nodata": 0, "photometric": "rgb"}
        valid, bounds, colours = file.dataset_mask() > 0, file.bounds, file.colorinterp
    _, height, width = pixels.shape
    y, x = np.mgrid[:height, :width].astype(float)
    across, down = move(x / width, y / height)
    seen = map_coordinates(valid.astype(float), [y + down, x + across], order=1) > 0.999
    pixels = np.array([map_coordinates(band, [y + down, x + across], order=1).clip(1) * seen for band in pixels])
    if is_regridded:
        grid, cols, rows = calculate_default_transform(profile["crs"], "EPSG:4326", width, height, *bounds)
        place = {"crs": "EPSG:4326", "transform": grid * Affine.scale(1.5)}
        coarse = np.zeros((len(pixels), round(rows / 1.5), round(cols / 1.5)), pixels.dtype)
        grids = {"src_transform": profile["transform"], "src_crs": profile["crs"], "dst_transform": place["transform"]}
        reproject(pixels, coarse, **grids, dst_crs="EPSG:4326", src_nodata=0, resampling=Resampling.average)
        pixels, profile = coarse, profile | place | {"height": coarse.shape[1], "width": coarse.shape[2]}
    with rasterio.open(path, "w", **profile) as file:
        file.colorinterp = colours
        file.write(pixels)
    return path


def added(first, image, folder):
    """Add an image to a copy of a project. Return its survey's description, and its corrected georeference."""
    with first.copy(tempfile.mkdtemp(dir=folder)) as project:
        project.add(image, "later", order=["first", "later"], jobs=1)
        return project.survey_info[-1], project._workspace.records("later")[0].image.georeference


def measure(place, folder):
    (original,) = (place / "first").glob("*.tif")
    first = Project.create(folder / place.name, original, ["a", "b"], survey="first", jobs=1)
    own = first._workspace.records()[0].image.georeference
    for source in (original, *sorted(place.glob("later-*/*.tif"))):
        info, truth = (None, own) if source == original else added(first, source, folder)
        with rasterio.open(source) as file:
            y, x = (side * 8.0 + 0.5 for side in np.nonzero(file.dataset_mask()[::8, ::8]))
            width, height = file.width, file.height
        print(f"{place.name} {source.stem}: {info.remark if info else ''}")
        for name, is_regridded in (*((name, False) for name in MOVES), ("warp", True)):
            info, found = added(first, write_copy(source, folder / "copy.tif", MOVES[name], is_regridded), folder)
            across, down = MOVES[name](x / width, y / height)
            filed = found.as_filed.from_grid(own, x, y)
            errors = np.hypot(*np.subtract(own.from_grid(found, *filed), own.from_grid(truth, x + across, y + down)))
            median, most = np.quantile(errors, [0.5, 0.95])
            kind = f"{name}, in degrees" if is_regridded else name
            print(f"    {kind:17} {info.alignment:13} median {median:5.2f}, 95% within {most:5.2f} pixels", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for place in sorted(path.parent for path in parser.parse_args().sets.glob("*/first")):
            measure(place, Path(scratch))
