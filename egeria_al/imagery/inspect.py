"""Inspecting an image's pixels, once, to work out what its header does not say about how to read it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Array, Window
from egeria_al.imagery.band_values import Encoding, scale_to_kelvins, usual_range, white_level
from egeria_al.imagery.bands import RELATIVE, Role, role_of
from egeria_al.imagery.cloud_masks import find_clouds
from egeria_al.imagery.collar import Fill, cell_size, could_be_fill, find_fill
from egeria_al.imagery.header import SAMPLE_SIDE, SAMPLES_ACROSS, read_header, sample_windows
from egeria_al.imagery.image import Image
from egeria_al.imagery.local_level import LocalLevel, compute_local_level, level_cell_size, local_level_radius
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import Reader, open_image

READ_PIXELS = 2_000_000
READ_WIDTH = 4096
# A mosaic of up to this many pixels is searched whole for holes. In a larger one, this fraction is searched.
SEARCHED_PIXELS, SEARCHED_SHARE = 32_000_000, 0.015
LARGEST_SIDE = 1024
STORED_LEVEL = 64  # a given white level this many times above the estimated one is in stored values
NOTABLE_GAP = 0.05  # a band that is missing on this fraction of the ground gets a remark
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
        samples = _read_samples(reader)
        light = [sample[: image.light] for sample in samples]
        stored_white = white_level(light, image.dtype.startswith("float"))
        is_scaled = any(encoding.is_scaled for encoding in image.encodings[: image.light])
        fills = _find_fills(reader, options, stored_white if is_scaled else given or stored_white)
    collars = [fill.collar for fill in fills if fill.collar]
    # A cloud can pass for a white hole, so holes count as ground here.
    clouds, cloud_remarks = find_clouds(replace(image, collars=tuple(collars)), options)
    if clouds:  # the levels are those of the ground, and not of the clouds
        image = replace(image, clouds=clouds)
        with open_image(image) as reader:
            clear = _read_samples(reader)
        samples = clear if any(sample.size for sample in clear) else samples
        light = [sample[: image.light] for sample in samples]
    white = white_level(light, image.dtype.startswith("float")) if clouds else stored_white
    if is_scaled:
        white = white_level([_apply_scales(image, sample) for sample in light], is_float=True)
        if given and given > STORED_LEVEL * white:  # the user gave it in stored values, so scale it
            given = round(float(_apply_scales(image, np.array([[given]]))[0, 0]), 6)

    holes = [fill.holes for fill in fills if fill.holes]
    remarks = [f"a {collar.colour} collar is left out (`collar=` overrides)" for collar in collars]
    if options.keep_holes:
        remarks += [f"{hole.colour} {HOLES_KEPT}" for hole in holes]
    else:
        remarks += [f"{hole.colour} holes are left out (`collar='none'` keeps them)" for hole in holes]
        collars += holes
    remarks += _gap_remarks(image, light) + cloud_remarks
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


def _find_fills(reader: Reader, options: ReadOptions, white: float) -> list[Fill]:
    """Search an image for black and for white fill, as far as the `collar` option allows.

    Unless that option names a colour, a colour is searched for only if a sample holds a patch of it.
    """
    image = reader.image
    colours = {"none": [], "black": ["black"], "white": ["white"]}.get(options.collar or "", ["black", "white"])
    insist = len(colours) == 1
    suspects = set(colours if insist else ())
    for window in _searched_windows(reader) if colours and not insist else ():
        pixels, valid = reader.read_stored(window)
        unseen = set(colours) - suspects
        suspects |= {colour for colour in unseen if could_be_fill(pixels[: image.light], valid, colour, white)}
    cell = cell_size(image.bounds)

    def light() -> Iterator[tuple[Window, Array, Array]]:
        return ((window, pixels[: image.light], valid) for window, pixels, valid in _read_blocks(reader, cell))

    return [find_fill(light(), image.bounds, colour, white, insist, reader.is_lossy) for colour in sorted(suspects)]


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


def _read_blocks(reader: Reader, cell: int) -> Iterator[tuple[Window, Array, Array]]:
    """Yield each window of the whole image, with its stored values and its mask of valid pixels.

    The windows are aligned with a grid of cells of `cell` pixels.
    """
    image = reader.image
    width = image.width if image.striped else max(READ_WIDTH // cell, 1) * cell
    height = 1 << int(math.log2(max(READ_PIXELS // width, 1)))
    for window in image.bounds.split(width, max(height // cell, 1) * cell):
        yield window, *reader.read_stored(window)


def _gap_remarks(image: Image, light: list[Array]) -> list[str]:
    """Return a remark for each band of light that has the no-data value on much of the surveyed ground.

    In data of more than 8 bits, a band that is exactly 0 there may show dark water, or may be missing. It is read as
    dark.
    """
    if image.nodata is None or not sum(sample.size for sample in light):
        return []
    shares = (np.hstack(light) == image.nodata).mean(axis=1)
    return [
        f"{band} has the nodata value, {image.nodata:g}, on {share:.0%} of the ground, where other bands have "
        "imagery; it is taken for darkness there. If it is a gap, keep to the rest with `Project.set_area`"
        for band, share in zip(image.bands, shares, strict=False)
        if share >= NOTABLE_GAP
    ]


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
            for window, pixels, valid in _read_blocks(reader, level_cell_size(image.bounds, reach))
        )
        found = compute_local_level(blocks, image.bounds, reach)
    if found is None:
        path = image.path_of(image.parts[encoding.part - 1]) if encoding.part else image.path
        raise InputError(
            f"{path}: has no {image.bands[place]} for any surveyed pixel. Export it again, or leave it out."
        )
    return found
