"""Draw the synthetic delta in sample_images/: two flights over the same ground, with masks."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from pyproj import Transformer
from rasterio.transform import from_origin
from scipy import ndimage
from scipy.spatial import KDTree

HEIGHT, WIDTH = 1280, 2048
METRES, WEST, NORTH, CRS = 0.25, 622000, 4212000, "EPSG:32610"
CLASSES = ["water", "land", "egeria"]
ROWS, COLS = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
AREA = {"delta": (20, 20, 2030, 1260)}
CORRECTION = {"not surveyed": (960, 80, 1060, 160)}
SITES = {"North slough": (380, 40, 760, 600), "Flooded island": (1160, 660, 1900, 1240)}  # left, top, right, bottom
PROGRAMME = {
    "treated": {"Island west": (1160, 700, 1640, 1240), "Island east": (1640, 660, 1900, 1240)},
    "control": {
        "North slough": SITES["North slough"],
        "South bar": (650, 630, 1000, 900),
        "Mid reach": (1050, 490, 1680, 655),
    },
}
CROPS = [(88, 116, 62), (150, 132, 98), (70, 96, 58), (176, 160, 112), (104, 88, 70), (118, 134, 72)]


@dataclass(frozen=True)
class Flight:
    name: str
    seed: int
    light: tuple[float, float, float]
    haze: float
    silt: float
    growth: float
    sun: tuple[int, int]
    treated: str | None = None  # a site


FLIGHTS = [
    Flight("june", 1, light=(1.0, 1.0, 1.0), haze=0, silt=0.8, growth=0.0, sun=(560, 1500)),
    Flight(
        "september",
        2,
        light=(0.95, 0.86, 0.78),
        haze=9,
        silt=1.1,
        growth=0.22,
        sun=(760, 420),
        treated="Flooded island",
    ),
]


def noise(rng, *sizes):
    """Smooth noise of unit spread with detail at each of the sizes, in pixels."""
    total = np.zeros((HEIGHT, WIDTH), np.float32)
    for size in sizes:
        coarse = rng.standard_normal((int(HEIGHT / size) + 3, int(WIDTH / size) + 3)).astype(np.float32)
        total += np.asarray(Image.fromarray(coarse).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)) * size**0.55
    return total / total.std()


def ramp(values, low, high):
    return np.clip((values - low) / (high - low), 0, 1)


def paint(picture, colour, cover):
    picture += (np.asarray(colour, np.float32) - picture) * cover[..., None]


def discs(rng, allowed, count, radii):
    """Ragged discs centred on allowed pixels: 1 in the middle, 0 at the rim and beyond."""
    centres = np.argwhere(allowed)[rng.choice(allowed.sum(), count, replace=False)]
    distance, nearest = KDTree(centres).query(np.dstack([ROWS, COLS]), distance_upper_bound=3 * radii[1])
    radius = np.append(rng.uniform(*radii, count), 1)[nearest]
    return np.clip(1 - distance / radius + 0.13 * noise(rng, 3, 7), 0, 1).astype(np.float32)


def shoreline(rng):
    """Signed distance to the shore in pixels, positive in the water."""
    river = 190 + 40 * np.sin(COLS / 310) - abs(ROWS - 640 - 190 * np.sin(COLS / 340 + 0.6))
    slough = 66 - abs(COLS - 520 - 120 * np.sin(ROWS / 170))
    cut = np.minimum(44 - abs(COLS - 1330 - 0.3 * ROWS - 40 * np.sin(ROWS / 110)), 640 - ROWS)
    flooded_island = 270 - np.hypot((COLS - 1560) / 1.45, ROWS - 930)
    water = np.maximum.reduce([river, slough, cut, flooded_island]) + 11 * noise(rng, 9, 40, 150) > 0
    return (ndimage.distance_transform_edt(water) - ndimage.distance_transform_edt(~water)).astype(np.float32)


def draw_land(rng, shore):
    along, across = COLS * 0.97 + ROWS * 0.24, ROWS * 0.97 - COLS * 0.24
    field = (along // 230 * 17 + across // 170).astype(int) % 97
    picture = np.array(CROPS, np.float32)[rng.integers(len(CROPS), size=97)[field]]
    furrows = np.sin(np.where(field % 2, along, across) * rng.uniform(0.7, 1.5, 97)[field])
    picture *= (1 + rng.uniform(0, 0.09, 97)[field] * furrows + 0.06 * noise(rng, 2, 6, 30, 120))[..., None]
    paint(picture, (166, 154, 128), 0.8 * ((along % 230 < 5) | (across % 170 < 4)))
    paint(picture, (128, 124, 84), ramp(shore + 3 * noise(rng, 5), -58, -50))
    paint(picture, (186, 176, 156), ramp(abs(shore + 33), 7, 5))
    paint(picture, (74, 98, 54), ramp(shore + 4 * noise(rng, 4, 25), -17, -11))
    picture *= (1 + 0.06 * noise(rng, 1.5, 3))[..., None]
    return picture


def draw_water(rng, flight, depth, weed):
    picture = np.zeros((HEIGHT, WIDTH, 3), np.float32) + np.array([40, 66, 72], np.float32)
    paint(picture, (88, 92, 70), 0.8 * np.exp(-depth * 2.2))
    paint(picture, (44, 66, 52), 0.45 * ramp(noise(rng, 60, 200), 0.7, 2))  # algae, a look-alike
    fronds = noise(rng, 2, 4, 9)
    leaves = np.array([44, 68, 38], np.float32) * (1 + 0.17 * fronds)[..., None]
    paint(picture, leaves, weed * np.exp(-depth * 0.5) * (0.85 + 0.1 * fronds))
    paint(picture, (104, 112, 56), 0.6 * weed * ramp(fronds - 4 * depth, -1, 1))  # mats at the surface
    plume = ramp(noise(rng, 25, 90, 400) + (700 - COLS) / 600, -0.4, 2.6)
    paint(picture, (112, 108, 84), 0.6 * flight.silt * plume)
    waves = ndimage.gaussian_filter(rng.standard_normal((HEIGHT, WIDTH)), (0.7, 2.2))
    waves = waves / waves.std() * (1 - 0.6 * weed)
    glare = np.exp(-((ROWS - flight.sun[0]) ** 2 + (COLS - flight.sun[1]) ** 2) / 170**2)
    picture += (waves * (1.2 + 5 * glare) + 20 * glare)[..., None]
    paint(picture, (238, 238, 230), ramp(waves * glare, 0.9, 1.7))
    return picture


def draw_flight(flight):
    ground, rng = np.random.default_rng(0), np.random.default_rng(flight.seed)
    shore = shoreline(ground)
    depth = np.clip(shore, 0, None) / 95 * np.exp(0.3 * noise(ground, 80, 300))
    suitability = 0.9 * noise(ground, 6, 18, 60, 170) + 0.4 * noise(rng, 8, 30, 120) - 0.9 * abs(depth - 0.5)
    patches = discs(rng, (shore > 25) & (depth < 1.9), 110, (5, 13))
    weed = np.maximum(ramp(suitability + flight.growth, -0.04, 0.24), ramp(patches, 0, 0.25)) * ramp(shore, 3, 9)
    if flight.treated:
        left, top, right, bottom = SITES[flight.treated]
        inside = np.minimum.reduce([COLS - left, right - COLS, ROWS - top, bottom - ROWS])
        survivors = ramp(noise(rng, 30, 90), 1.1, 1.4)
        weed *= 1 - ramp(inside + 12 * noise(rng, 20, 60), -25, 0) * (1 - survivors)
    picture = draw_land(ground, shore)
    paint(picture, draw_water(rng, flight, depth, weed), ramp(shore, -1, 1.5))
    crowns = discs(ground, (shore < -6) & (shore > -24), 260, (7, 17))
    picture *= (1 - 0.45 * ndimage.gaussian_filter(np.roll(crowns > 0, (6, 5), (0, 1)) * 1.0, 1.2))[..., None]
    lit = 0.75 + 0.45 * crowns + 0.16 * noise(ground, 2, 4)
    paint(picture, np.array([62, 92, 48]) * lit[..., None], ramp(crowns, 0, 0.12))
    picture = picture * flight.light * (1 + 0.025 * noise(rng, 500))[..., None] + flight.haze
    picture = ndimage.gaussian_filter(picture, (0.5, 0.5, 0)) + rng.normal(0, 1.6, picture.shape)
    mask = np.select([(shore <= 0) | (crowns > 0.06), weed > 0.5], [1, 2], 0).astype(np.uint8)
    collar = (ROWS < 150 - 0.32 * COLS) | (COLS > 1930 + 0.16 * (HEIGHT - ROWS))
    picture[collar], mask[collar] = 0, 255
    return picture.clip(0, 255).astype(np.uint8), mask


def write_flight(folder, flight):
    picture, mask = draw_flight(flight)
    (folder / flight.name).mkdir(parents=True, exist_ok=True)
    half = WIDTH // 2
    for side, left in (("west", 0), ("east", half)):
        name = f"{flight.name}-{side}"
        place = {"crs": CRS, "transform": from_origin(WEST + left * METRES, NORTH, METRES, METRES)}
        layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
        path = folder / flight.name / f"{name}.tif"
        with rasterio.open(path, "w", "GTiff", half, HEIGHT, 3, dtype="uint8", **place, **layout) as out:
            out.write(picture[:, left : left + half].transpose(2, 0, 1))
        Image.fromarray(mask[:, left : left + half]).save(folder / "masks" / f"{name}.png", optimize=True)


def outlines(boxes, field, **others):
    to_degrees = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True)
    features = []
    for name, (left, top, right, bottom) in boxes.items():
        corners = [(left, top), (left, bottom), (right, bottom), (right, top), (left, top)]
        ring = np.round([to_degrees.transform(WEST + x * METRES, NORTH - y * METRES) for x, y in corners], 7)
        outline = {"type": "Polygon", "coordinates": [ring.tolist()]}
        features.append({"type": "Feature", "properties": {field: name, **others}, "geometry": outline})
    return {"type": "FeatureCollection", "features": features}


def write_polygons(folder):
    drawn = {"zones": (SITES, "name"), "area": (AREA, "name"), "correction": (CORRECTION, "class")}
    for name, (boxes, field) in drawn.items():
        (folder / f"{name}.geojson").write_text(json.dumps(outlines(boxes, field)) + "\n")
    sites = [
        site for group, boxes in PROGRAMME.items() for site in outlines(boxes, "name", treatment=group)["features"]
    ]
    (folder / "sites.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": sites}) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "sample_images")
    folder = parser.parse_args().folder
    (folder / "masks").mkdir(parents=True, exist_ok=True)
    for flight in FLIGHTS:
        write_flight(folder, flight)
    (folder / "classes.json").write_text(json.dumps(CLASSES) + "\n")
    write_polygons(folder)


if __name__ == "__main__":
    main()
