"""Inspecting an image's pixels, once, to work out what its header does not say about how to read it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Array, Window
from egeria_al.imagery.band_shift import refuse_shifted_bands
from egeria_al.imagery.band_values import (
    SENTINEL_USUAL,
    Encoding,
    scale_to_kelvins,
    sentinel_offset,
    usual_range,
    white_level,
)
from egeria_al.imagery.bands import PICTURE_BANDS, RELATIVE, Role, role_of
from egeria_al.imagery.cloud_masks import find_clouds
from egeria_al.imagery.collar import Collar, Fill, cell_size, could_be_fill, find_fill, find_holes
from egeria_al.imagery.gaps import could_have_gap, find_gaps
from egeria_al.imagery.header import SAMPLE_SIDE, SAMPLES_ACROSS, read_header, sample_windows
from egeria_al.imagery.image import Image
from egeria_al.imagery.local_level import LocalLevel, compute_local_level, level_cell_size, local_level_radius
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import Reader, open_image

READ_PIXELS = 2_000_000
READ_WIDTH = 4096
# A mosaic of up to this many pixels is searched whole for holes. In a larger one, this fraction is searched at
# first, and `with_holes_in` follows once its features are known.
SEARCHED_PIXELS, SEARCHED_SHARE = 32_000_000, 0.015
DECLARED_COLOURS: dict[float | None, str] = {0: "black", 255: "white"}  # by no-data value
LARGEST_SIDE = 1024
HOLE_BLOCK = 256  # pixels; a multiple of every cell size
STORED_LEVEL = 64  # a given white level this many times above the estimated one is in stored values
NOTABLE_GAP = 0.05  # a band that is missing on this fraction of the ground gets a remark
HOLES_LEFT_OUT = "holes are left out (`collar='none'` keeps them)"
HOLES_KEPT = "holes count as ground, as they did when it was labelled (`Project.reread` leaves them out)"


def inspect_image(path: Path, options: ReadOptions, files: Sequence[Path] = (), bands: Sequence[str] = ()) -> Image:
    """Work out how to read an image: its bands, white level, georeferencing, collar, holes and clouds.

    Raise an error that says why, if the image cannot be used. If the image has all of `bands`, its other bands are left
    out.
    """
    image = read_header(path, options, files)
    if bands and set(bands) < set(image.bands):
        unused = ", ".join(band for band in image.bands if band not in bands)
        image = replace(image.with_bands(bands), remarks=(*image.remarks, f"not needed, and left out: {unused}"))
    given = options.white_level if options.units_for in (None, image.own_units) else None
    with open_image(image) as reader:
        if options.strict and image.parts and image.light > 1 and image.georeference.transform is None:
            refuse_shifted_bands(reader)
        samples = _read_samples(reader)
        light = [sample[: image.light] for sample in samples]
        stored_white = white_level(light, image.dtype.startswith("float"))
        is_scaled = any(encoding.is_scaled for encoding in image.encodings[: image.light])
        fills, gaps, unsearched = _find_fills(reader, options, stored_white if is_scaled else given or stored_white)
    collars = [fill.collar for fill in fills if fill.collar]
    remarks = [f"a {collar.colour} collar is left out (`collar=` overrides)" for collar in collars]
    remarks += [f"ground where {gap.band} has a gap is left out (`collar='none'` keeps it)" for gap in gaps]
    collars += [*gaps, *(fringe for fill in fills for fringe in fill.fringe)]
    # A cloud can pass for a white hole, so holes count as ground here.
    clouds, cloud_remarks = find_clouds(replace(image, collars=tuple(collars)), options)
    if clouds:  # the levels are those of the ground, and not of the clouds
        image = replace(image, clouds=clouds)
        with open_image(image) as reader:
            clear = _read_samples(reader)
        samples = clear if any(sample.size for sample in clear) else samples
        light = [sample[: image.light] for sample in samples]
    white = white_level(light, image.dtype.startswith("float")) if clouds else stored_white
    if options.offset is None and any(remark.endswith(SENTINEL_USUAL.source) for remark in image.remarks):
        image = _with_sentinel_offset(image, light)
    if is_scaled:
        white = white_level([_apply_scales(image, sample) for sample in light], is_float=True)
        if given and given > STORED_LEVEL * white:  # the user gave it in stored values, so scale it
            given = round(float(_apply_scales(image, np.array([[given]]))[0, 0]), 6)

    holes = [fill.holes for fill in fills if fill.holes]
    if options.keep_holes:
        remarks += [f"{hole.colour} {HOLES_KEPT}" for hole in holes]
    else:
        remarks += [f"{hole.colour} {HOLES_LEFT_OUT}" for hole in holes]
        collars += holes
        image = replace(image, unsearched=unsearched)
    remarks += cloud_remarks
    image = replace(image, white=given or white, collars=tuple(collars), remarks=(*image.remarks, *remarks))
    return _inspect_other_bands(image, samples) if image.by_role else image


def _read_samples(reader: Reader) -> list[Array]:
    """Read the stored values of surveyed pixels from all over the image, as arrays shaped (bands, pixels).

    None are read from a plain 8-bit image, whose levels are known.
    """
    image = reader.image
    if image.dtype == "uint8" and not image.encodings:
        return []
    windows = [image.bounds] if image.pixels <= READ_PIXELS else sample_windows(image.bounds)
    return [pixels[:, valid] for pixels, valid in map(reader.read_stored, windows)]


def _apply_scales(image: Image, stored: Array) -> Array:
    """Apply each band's scale and offset to stored values of the first bands, shaped (bands, pixels)."""
    scales, offsets = np.array([[e.scale, e.offset] for e in image.encodings[: len(stored)]], np.float32).T
    return np.asarray(stored * scales[:, None] + offsets[:, None])


def with_holes_in(image: Image, windows: dict[str, list[Window]]) -> Image:
    """Search windows of an image for holes of each `unsearched` colour. Return the image itself if they have none."""
    side = max(HOLE_BLOCK, cell_size(image.bounds))
    for colour, white in image.unsearched:
        covered = {window.clipped(image.bounds).covering(side) for window in windows[colour]}
        blocks = {block.scaled(side) for cells in covered for block in cells.split(1, 1)}
        if image.striped:
            blocks = {Window(0, block.row_off, image.width, side) for block in blocks}
        if not blocks:
            continue
        with open_image(image) as reader:
            ordered = sorted((block.clipped(image.bounds) for block in blocks), key=lambda block: block[1::-1])
            holes = find_holes(_light(reader, ordered), image.bounds, colour, white, reader.is_lossy)
        if holes:
            remarks = dict.fromkeys([*image.remarks, f"{colour} {HOLES_LEFT_OUT}"])
            image = replace(image, collars=(*image.collars, holes), remarks=tuple(remarks))
    return image


def _with_sentinel_offset(image: Image, light: list[Array]) -> Image:
    """Return a Sentinel-2 image that lacks its product's metadata, with the offset that its values show."""
    offset = sentinel_offset(light)
    encodings = [replace(encoding, offset=offset) for encoding in image.encodings[: image.light]]
    said = f"values read with scale {SENTINEL_USUAL.scale:g} and offset {offset:g}, as Sentinel-2 stores reflectance"
    said += "; with no MTD file, the darkest values decide the offset (`offset=` overrides)"
    remarks = tuple(said if remark.endswith(SENTINEL_USUAL.source) else remark for remark in image.remarks)
    return replace(image, encodings=(*encodings, *image.encodings[image.light :]), remarks=remarks)


def _find_fills(
    reader: Reader, options: ReadOptions, white: float
) -> tuple[list[Fill], list[Collar], tuple[tuple[str, float], ...]]:
    """Search an image for black and white fill and for gaps in one band, as far as the `collar` option allows.

    Unless that option names a colour, the whole image is searched only for what a sample shows a sign of. The last
    result is for `Image.unsearched`.
    """
    image = reader.image
    colours = {"none": [], "black": ["black"], "white": ["white"]}.get(options.collar or "", ["black", "white"])
    insist = len(colours) == 1
    suspects, has_gap = set(colours if insist else ()), False
    declared = DECLARED_COLOURS.get(image.nodata, "") if image.value_type == "uint8" else ""
    # In 8 bits, a band of real ground is often 0. So there only a declared value can be a gap, and never in plain RGB.
    gap_value = 0 if image.nodata is None and image.dtype != "uint8" else image.nodata
    has_own_bands = image.light > (PICTURE_BANDS if image.dtype == "uint8" and not image.parts else 1)
    gap_value = gap_value if options.strict and has_own_bands else None
    for _, pixels, valid in _light(reader, _searched_windows(reader) if colours else ()):
        suspects |= {
            colour for colour in set(colours) - suspects if not insist and could_be_fill(pixels, valid, colour, white)
        }
        if declared in colours and reader.is_lossy and could_be_fill(pixels, ~valid, declared, white):
            suspects.add(declared)
        has_gap = has_gap or (gap_value is not None and could_have_gap(pixels, valid, gap_value))
    cell = cell_size(image.bounds)
    fills = [
        find_fill(
            _light(reader, _blocks(image, cell)),
            image.bounds,
            colour,
            white,
            insist,
            reader.is_lossy,
            colour == declared,
        )
        for colour in sorted(suspects)
    ]
    gaps = []
    if has_gap and gap_value is not None:
        cell *= 1 if image.pixels * image.light <= SEARCHED_PIXELS else 2  # this search keeps counts for every band
        gaps = find_gaps(
            _light(reader, _blocks(image, cell)), image.bounds, cell, image.bands[: image.light], gap_value
        )
    unsearched = [colour for colour in colours if colour not in suspects and image.pixels > SEARCHED_PIXELS]
    return fills, gaps, tuple((colour, white) for colour in unsearched)


def _light(reader: Reader, windows: Iterable[Window]) -> Iterator[tuple[Window, Array, Array]]:
    """Yield each window with the stored values of its bands of light, and its mask of valid pixels."""
    for window in windows:
        pixels, valid = reader.read_stored(window)
        yield window, pixels[: reader.image.light], valid


def _searched_windows(reader: Reader) -> list[Window]:
    """Return the windows in which to look for a first sign of fill: the whole image, or a sample of it."""
    image = reader.image
    if image.pixels <= READ_PIXELS:
        return [image.bounds]
    if not (image.georeference.transform or image.pixels > SEARCHED_PIXELS):
        return sample_windows(image.bounds)  # a single photograph has no holes
    if image.pixels <= SEARCHED_PIXELS:
        return list(image.bounds.split(image.width, max(READ_PIXELS // image.width, 1)))
    # Reading a window decodes whole rows or a whole block, so the windows are made that large.
    if image.striped:
        rows = sorted({window.row_off for window in sample_windows(image.bounds)})
        return [Window(0, row, image.width, SAMPLE_SIDE).clipped(image.bounds) for row in rows]
    side = min(max(reader.block_side, SAMPLE_SIDE), LARGEST_SIDE)
    across = round(math.sqrt(SEARCHED_SHARE * image.pixels) / side)
    return sample_windows(image.bounds, side, max(across, SAMPLES_ACROSS))


def _blocks(image: Image, cell: int) -> Iterator[Window]:
    """Split a whole image into windows to read, which are aligned with a grid of cells of `cell` pixels."""
    width = image.width if image.striped else max(READ_WIDTH // cell, 1) * cell
    height = 1 << int(math.log2(max(READ_PIXELS // width, 1)))
    return image.bounds.split(width, max(height // cell, 1) * cell)


def _inspect_other_bands(image: Image, samples: list[Array]) -> Image:
    """Return the image with what is needed to read its bands that are not light.

    That is the local level of each height or thermal band, and the usual range of each band of unknown meaning.
    """
    values = _apply_scales(image, np.hstack(samples))
    encodings, ranges, remarks = list(image.encodings), [], []
    for place, band in list(enumerate(image.bands))[image.light :]:
        role = role_of(band)
        if role not in RELATIVE:
            ranges.append(usual_range(values[place]))
            continue
        if role == Role.THERMAL and values.size:
            encodings[place] = scale_to_kelvins(encodings[place], float(np.median(values[place])))
        encodings[place] = replace(encodings[place], local_level=_band_local_level(image, place, encodings[place]))
        remarks.append(f"{band} is read as {'metres' if role == Role.HEIGHT else 'degrees'} above its surroundings")
        if values.size and (missing := np.isnan(values[place]).mean()) >= NOTABLE_GAP:
            remarks.append(f"{band} is missing on {missing:.0%} of the ground, and taken as level there")
    return replace(image, encodings=tuple(encodings), ranges=tuple(ranges), remarks=(*image.remarks, *remarks))


def _band_local_level(image: Image, place: int, encoding: Encoding) -> LocalLevel:
    """Compute the local level of the height or thermal band at index `place`.

    Raise `InputError` if the band has no value at any surveyed pixel.
    """
    reach = local_level_radius(image.resolution)
    with open_image(image) as reader:
        blocks = (
            (window, np.where(valid, pixels[place] * encoding.scale + encoding.offset, np.nan))
            for window in _blocks(image, level_cell_size(image.bounds, reach))
            for pixels, valid in [reader.read_stored(window)]
        )
        found = compute_local_level(blocks, image.bounds, reach)
    if found is None:
        path = image.path_of(image.parts[encoding.part - 1]) if encoding.part else image.path
        raise InputError(
            f"{path}: has no {image.bands[place]} for any surveyed pixel. Export it again, or leave it out."
        )
    return found
