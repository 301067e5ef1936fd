"""Telling whether single places lie on the ground that an audit sampled, or that a figure is about."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from egeria_al.core.groups import groups_of
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import LONLAT, window_points
from egeria_al.geo.outlines import Outlines
from egeria_al.store.audit_log import SamplingDesign
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import Workspace

NO_IMAGE = -1
PROBES = 2000  # about how many positions stand for some ground when its shares are measured
READ_SIDE = 512  # pixels within a square of this side are read together


class Positions(NamedTuple):
    """Pixels of a project's images. The degrees of their centres are NaN for an image that has no place on Earth."""

    image: Array
    x: Array
    y: Array
    lon: Array
    lat: Array

    @classmethod
    def of(cls, workspace: Workspace, pixels: Sequence[Sequence[int]] | Array) -> "Positions":
        """Place pixels, each given as its image's id, its column and its row."""
        image, x, y = np.array(pixels, np.int64).reshape(-1, 3).T
        lon, lat = np.full((2, len(image)), np.nan)
        for rows in groups_of(image):
            record = workspace.record(int(image[rows[0]]))
            if (grid := record.image.georeference).on_earth or (grid.is_local and workspace.is_placed(record.survey)):
                lon[rows], lat[rows] = grid.to_map(x[rows] + 0.5, y[rows] + 0.5, LONLAT)
        return cls(image, x, y, lon, lat)

    def where(self, chosen: Array) -> "Positions":
        """Return the positions that a mask or an array of indices selects."""
        return Positions(*(values[chosen] for values in self))

    def are_in(self, outline: Any) -> Array:
        """Tell which positions lie in a polygon in degrees, which may reach across the 180th meridian."""
        shapely.prepare(outline)
        return np.asarray(
            np.any([shapely.contains_xy(outline, self.lon + turn, self.lat) for turn in (0, 360, -360)], 0)
        )

    def in_pixels_of(self, record: ImageRecord) -> tuple[Array, Array, Array]:
        """Return the indices of the positions that lie in an image, and their columns and rows there."""
        grid, bounds = record.image.georeference, record.image.bounds
        x, y = np.where(self.image == record.id, [self.x + 0.5, self.y + 0.5], np.nan)
        if grid.crs:
            lat = grid.to_map(*window_points(bounds.grown(1 + max(bounds[2:]) // 50)), LONLAT)[1]
            near = np.flatnonzero((self.lat >= lat.min()) & (self.lat <= lat.max()) & np.isnan(x))
            x[near], y[near] = grid.to_pixels(self.lon[near], self.lat[near], LONLAT)
        rows = np.flatnonzero((x >= 0) & (x < bounds.width) & (y >= 0) & (y < bounds.height))
        return rows, x[rows].astype(np.int64), y[rows].astype(np.int64)


class Survey(NamedTuple):
    """The images and the hand edits that decide which ground a survey covers."""

    images: list[int]
    edits: list[int]


@dataclass(frozen=True, eq=False)
class Ground:
    """The ground that one or two surveys all cover, within some polygons in degrees."""

    workspace: Workspace
    surveys: list[Survey]
    limits: list[Any]

    @classmethod
    def sampled(cls, workspace: Workspace, design: SamplingDesign) -> "Ground":
        """Return the ground that an audit sampled."""
        limits = [shapely.from_wkt(design.area)] if design.area else []
        limits += [shapely.union_all(shapely.from_wkt(list(design.zones.values())))] if design.zones else []
        return cls(workspace, [Survey(sampled.images, sampled.edits) for sampled in design.maps], limits)

    def contains(self, positions: Positions) -> Array:
        """Tell which positions lie on this ground."""
        is_inside = np.ones(len(positions.x), bool)
        for outline in self.limits:
            is_inside &= positions.are_in(outline)
        for survey in self.surveys:
            rows = np.flatnonzero(is_inside)
            is_inside[rows] = self._is_surveyed(survey, positions.where(rows))
        return is_inside

    def probes(self, outline: Any) -> Positions:
        """Return evenly spaced positions on this ground, or on its part within a polygon if one is given."""
        records = [self.workspace.record(image) for image in self.surveys[-1].images]
        outlines = None if outline is None else Outlines([outline])
        spans = [outlines.span(r.image.georeference, r.image.bounds) if outlines else r.image.bounds for r in records]
        step = max(math.isqrt(sum(span.width * span.height for span in spans if span) // PROBES), 1)
        pixels = [
            (record.id, x, y)
            for record, span in zip(records, spans, strict=True)
            if span
            for y in range(span.row_off + min(step, span.height) // 2, span.row_off + span.height, step)
            for x in range(span.col_off + min(step, span.width) // 2, span.col_off + span.width, step)
        ]
        positions = Positions.of(self.workspace, pixels)
        return positions.where(self.contains(positions) & (outline is None or positions.are_in(outline)))

    def _is_surveyed(self, survey: Survey, positions: Positions) -> Array:
        """Tell which positions have imagery in a survey, and are not marked by hand as not surveyed."""
        edits = self.workspace.edits.numbered(survey.edits)
        is_kept = np.ones(len(positions.x), bool)
        for edit in edits if any(edit.code is None for edit in edits) else ():
            is_kept[positions.are_in(shapely.from_wkt(edit.outline))] = edit.code is not None
        return np.asarray(is_kept & (pixels_in(self.workspace, survey.images, positions)[:, 0] != NO_IMAGE))


def pixels_in(workspace: Workspace, images: list[int], positions: Positions) -> Array:
    """Return the image, column and row of each position in the first of some images that has data there.

    A position that has no data in any gets `NO_IMAGE`.
    """
    pixels = np.full((len(positions.x), 3), NO_IMAGE)
    for record in map(workspace.record, images):
        rows, x, y = positions.in_pixels_of(record)
        is_found = pixels[rows, 0] == NO_IMAGE
        is_found[is_found] = _are_valid(workspace, record, x[is_found], y[is_found])
        pixels[rows[is_found]] = np.column_stack([np.full(len(x), record.id), x, y])[is_found]
    return pixels


def nearby_pixels(x: Array, y: Array) -> list[tuple[Array, Window]]:
    """Group pixels that lie near each other. Return the indices of each group, and the window that holds it."""
    groups = groups_of(y // READ_SIDE << 32 | x // READ_SIDE)
    corners = [(int(x[rows].min()), int(y[rows].min()), int(x[rows].max()), int(y[rows].max())) for rows in groups]
    windows = [Window(left, top, right - left + 1, low - top + 1) for left, top, right, low in corners]
    return list(zip(groups, windows, strict=True))


def _are_valid(workspace: Workspace, record: ImageRecord, x: Array, y: Array) -> Array:
    """Tell which pixels of an image have data. All count as valid if its file and its cache are gone."""
    is_valid = np.ones(len(x), bool)
    if record.valid_pixels < record.image.pixels and not record.removed and record.id not in workspace.lost_images:
        for rows, window in nearby_pixels(x, y):
            if (valid := workspace.cache(record).valid(window)) is not None:
                is_valid[rows] = valid[y[rows] - window.row_off, x[rows] - window.col_off]
    return is_valid
