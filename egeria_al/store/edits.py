"""Making hand edits of a map from polygons or tiles, laying them over maps, and recording brush strokes as labels."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import shapely

from egeria_al.core.errors import ArgumentError, EgeriaError, InputError, warn
from egeria_al.core.names import counted, name_key
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.antimeridian import unwrap_antimeridian
from egeria_al.geo.georeference import LONLAT, Georeference, wrap_longitude
from egeria_al.geo.layers import Layer
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.writers import layer_writer
from egeria_al.geo.zones import hectares_of, polygons_in_degrees, to_wkt
from egeria_al.imagery.identity import FileVersion, header_hash
from egeria_al.imagery.image import Image
from egeria_al.mapping.mosaic import EditOverlay, require_georeference
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.class_columns import layer_classes
from egeria_al.store.edit_log import EditRecord
from egeria_al.store.label_log import Answer, Place
from egeria_al.store.labels import LabelSet, is_class_name
from egeria_al.store.locate import is_drawn_on_files
from egeria_al.store.workspace import Workspace

NOT_SURVEYED = "not surveyed"
# In degrees: corners within a millimetre of a straight side are dropped, and a side is cut every 200 m, within which it
# bends by less than that in any other system.
STRAIGHT, LONGEST_SIDE = 1e-8, 0.002

# The tiles of a stroke are neighbours and look much alike. So only about the square root of their number are used
# for training, and at most this many.
MOST_TRAINING_TILES = 15


@dataclass(frozen=True)
class Edit:
    """A hand edit: a polygon that sets the class of a survey's map inside it.

    Attributes
    ----------
    number : int
        The edit's number in the project, which `Project.remove_edits` takes.
    survey : str
        The survey whose map it changes.
    name : str or None
        The name of its class, or None for ground that is marked as not surveyed.
    hectares : float
        The polygon's own area, whether or not all of it was surveyed.
    source : str
        The name of the file that it came from.
    added : str
        The time at which it was added, in UTC, such as 2027-06-30T12:00:00Z.
    """

    number: int
    survey: str
    name: str | None
    hectares: float
    source: str
    added: str


def as_edit(workspace: Workspace, edit: EditRecord) -> Edit:
    """Convert a stored edit to a public `Edit`."""
    classes = workspace.classes
    name = None if edit.code is None else classes.names[classes.targets[edit.code]]
    return Edit(edit.id, edit.survey, name, hectares_of(shapely.from_wkt(edit.outline)), edit.source, edit.time)


def import_edits(
    workspace: Workspace,
    path: Path,
    layer: str | None,
    survey: str,
    source: Layer,
    name: str | None,
    field: str | None,
    aligned: bool | None,
) -> list[int]:
    """Store the polygons of a file as hand edits of a survey, all or none, and return their numbers.

    The class is `name`, or else comes from the file's `field`. The file's earlier edits are replaced, and so is any
    identical edit. For `aligned`, see `Project.import_edits`.
    """
    features = [f"feature {number}" for number in range(1, len(source.shapes) + 1)]
    outlines = polygons_in_degrees(path, source, features)
    outlines = shapely.segmentize(shapely.simplify(outlines, STRAIGHT), LONGEST_SIDE).tolist()
    if is_drawn_on_files(workspace, survey, path, aligned):
        moves = [(record.aligned(None).image, record.image) for record in workspace.records(survey)]
        outlines = _moved_outlines(np.array(outlines, object), moves).tolist()
    names = [name] * len(outlines) if name else _read_class_names(workspace, path, source, field)
    codes = [_class_code(workspace, f"{path}, {feature}", text) for feature, text in zip(features, names, strict=True)]
    on_imagery = _outlines_on_imagery(workspace, survey, Outlines(outlines))
    if not on_imagery:
        raise InputError(f"{path}: no polygon meets the imagery of {survey}. Check its coordinates, and `survey=`.")
    if missed := len(outlines) - len(on_imagery):
        warn(f"{path}: has {counted(missed, 'polygon')} outside the imagery of {survey}. Edits change nothing there.")
    drawn = list(dict.fromkeys(zip(codes, map(to_wkt, outlines), strict=True)))
    with workspace.database.transaction():
        present = workspace.edits.present(survey)
        wanted, origin = set(drawn), _storable(f"{path.resolve()}|{layer or ''}")
        own = _edits_from(present, _storable(path.name), origin, {outline for _, outline in drawn})
        if dropped := [edit.id for edit in own if (edit.code, edit.outline) not in wanted]:
            workspace.edits.remove(dropped)
            present = workspace.edits.present(survey)
            warn(
                f"{path}: no longer has {counted(len(dropped), 'polygon')} of its last import, "
                "so those edits are removed. To add to a file's edits, keep its earlier polygons or use another name."
            )
        latest = present[-len(drawn) :]
        if [(edit.code, edit.outline) for edit in latest] == drawn:
            return [edit.id for edit in latest]
        workspace.edits.remove([edit.id for edit in present if (edit.code, edit.outline) in wanted])
        return [workspace.edits.add(survey, code, outline, _storable(path.name), origin) for code, outline in drawn]


def _edits_from(edits: list[EditRecord], name: str, origin: str, outlines: set[str]) -> list[EditRecord]:
    """Return the edits that an earlier version of a file gave.

    That had the same path, or else the same name and one of the same `outlines`, as after its folder was moved.
    """
    named = [edit for edit in edits if edit.source == name]
    origins = {None, origin} | {edit.origin for edit in named if edit.outline in outlines}
    return [edit for edit in named if edit.origin in origins]


def move_edits(workspace: Workspace, survey: str, moves: Sequence[tuple[Image, Image]]) -> None:
    """Replace a survey's hand edits by ones that lie on the same pixels after its images have moved.

    `moves` holds each image as it was and as it is now.
    """
    if (edits := workspace.edits.present(survey)) and any(old.georeference != new.georeference for old, new in moves):
        workspace.edits.remove([edit.id for edit in edits])
        outlines = _moved_outlines(shapely.from_wkt([edit.outline for edit in edits]), moves)
        for edit, outline in zip(edits, outlines, strict=True):
            workspace.edits.add(survey, edit.code, to_wkt(outline), edit.source, edit.origin)


def _moved_outlines(outlines: Array, moves: Sequence[tuple[Image, Image]]) -> Array:
    """Move each corner of some outlines in longitude and latitude along with the image that is nearest to it."""

    def move(corners: Array) -> Array:
        moved, least = corners.copy(), np.full(len(corners), np.inf)
        for old, new in (pair for pair in moves if pair[0].georeference.crs):
            pixels = old.georeference.ring_to_pixels(corners, LONLAT)
            outside = np.maximum(-pixels, pixels - old.bounds[2:]).max(axis=1).clip(0)
            is_nearer = outside < least
            step = new.georeference.ring_to_map(pixels[is_nearer], LONLAT) - corners[is_nearer]
            moved[is_nearer], least[is_nearer] = corners[is_nearer] + wrap_longitude(step), outside[is_nearer]
        return moved

    return np.asarray(shapely.make_valid(shapely.transform(outlines, move), method="structure", keep_collapsed=False))


def label_from_edits(workspace: Workspace, path: Path, survey: str, numbers: list[int]) -> None:
    """Label the tiles under those of the given edits that have a class, as importing their polygons would.

    `path` is the file that the edits came from, and is used in messages.
    """
    from egeria_al.store.label_files import (
        ImportOptions,
        import_labels,  # loads SciPy
    )

    edits = [edit for edit in workspace.edits.numbered(numbers) if edit.code is not None]
    if not edits:
        raise ArgumentError(
            f"{path}: marks only ground that was not surveyed, which makes no label. Leave out `as_labels=True`."
        )
    names = np.array([as_edit(workspace, edit).name for edit in edits], object)
    with TemporaryDirectory() as scratch:
        crs = workspace.records(survey)[0].image.georeference.shown_crs
        drawn = Path(scratch, path.with_suffix(".geojson" if crs == LONLAT else ".gpkg").name)
        with layer_writer(drawn, "edits", "Unknown", crs) as write:
            write(Layer(shapely.from_wkt([edit.outline for edit in edits]), {"class": names}, LONLAT).in_crs(crs))
        try:
            imported = import_labels(workspace, drawn, ImportOptions(survey=survey, aligned=True))
        except EgeriaError as error:
            raise type(error)(str(error).replace(str(drawn), str(path))) from error
    for reason, features in imported.left_out.items():
        warn(f"{path}: {counted(len(features), 'polygon')} gave no label, or not everywhere: {reason}.")


def _storable(text: str) -> str:
    """Return part of a path with any characters that UTF-8 cannot encode replaced, so that it can be stored."""
    return text.encode(errors="replace").decode()


def remove_edits(workspace: Workspace, numbers: Sequence[int]) -> None:
    """Remove the edits with these numbers. Raise `ArgumentError` if a number is not that of a current edit."""
    if unknown := sorted(set(numbers) - {edit.id for edit in workspace.edits.present()}):
        raise ArgumentError(f"There is no edit {unknown[0]}. `Project.edits` shows the numbers.")
    workspace.edits.remove(numbers)


def with_edited_classes(codes: list[int], edits: list[EditRecord]) -> list[int]:
    """Return the project's class code for each value of an edited map.

    These are the model's `codes`, followed by the codes of any classes that only the edits use.
    """
    return codes + sorted({edit.code for edit in edits if edit.code is not None} - set(codes))


def as_overlay(edits: list[EditRecord], codes: list[int]) -> EditOverlay | None:
    """Return the edits as an overlay for a map, or None if there are none. `codes` is from `with_edited_classes`."""
    if not edits:
        return None
    values = [NO_DATA if edit.code is None else codes.index(edit.code) for edit in edits]
    return EditOverlay(Outlines(shapely.from_wkt([edit.outline for edit in edits])), values)


def _records_by_file(workspace: Workspace) -> Callable[[Path], ImageRecord | None]:
    """Return a function that finds the record of an image file, wherever it lies, if it is edited or was moved."""
    edited = {edit.survey for edit in workspace.edits.present()}
    by_header = defaultdict(list)
    for record in workspace.records():
        if record.survey in edited or record.image.georeference.filed_transform:
            by_header[record.header_hash].append(record)

    def record_of(path: Path) -> ImageRecord | None:
        with suppress(OSError):  # the code that reads the image next reports the error
            for record in by_header.get(header_hash(path), ()) if by_header else ():
                if FileVersion(path, record.size_and_mtime, record.fingerprint).matches():
                    return record
        return None

    return record_of


def corrections_by_image(workspace: Workspace) -> Callable[[Path], tuple[EditOverlay | None, Georeference | None]]:
    """Return a function that gives the hand edits on an image file's map, and its place if the project has moved it.

    The edits are in the project's class codes.
    """
    overlays = {}
    for survey in workspace.catalog.now.surveys:
        if present := workspace.edits.present(survey):
            values = [NO_DATA if edit.code is None else workspace.classes.targets[edit.code] for edit in present]
            overlays[survey] = EditOverlay(Outlines(shapely.from_wkt([edit.outline for edit in present])), values)
    record_of = _records_by_file(workspace)

    def corrections_for(path: Path) -> tuple[EditOverlay | None, Georeference | None]:
        if (record := record_of(path)) is None:
            return None, None
        grid = record.image.georeference
        return overlays.get(record.survey), grid if grid.filed_transform else None

    return corrections_for


def _read_class_names(workspace: Workspace, path: Path, source: Layer, field: str | None) -> list[str]:
    """Read the class name of each polygon from the fields of its layer."""
    if not source.fields:
        raise InputError(f"{path}: its polygons have no fields. Give their class with `name=`.")
    return layer_classes(path, source, field, lambda text: _is_unsurveyed(text) or is_class_name(workspace, {}, text))


def _is_unsurveyed(name: str) -> bool:
    """Tell whether a name means "not surveyed", in any case and with a space, hyphen or underscore."""
    return name_key(name).replace("-", " ").replace("_", " ") == NOT_SURVEYED


def _class_code(workspace: Workspace, where: str, name: str) -> int | None:
    """Return the code of a class, or None for "not surveyed". Raise `InputError` for any other name."""
    code = workspace.classes.find(name)
    if code is None and not _is_unsurveyed(name):
        choices = ", ".join([*workspace.classes.active.values(), NOT_SURVEYED])
        raise InputError(f"{where}: {name!r} is not a class. Use one of {choices}; or give `name=` or `field=`.")
    return code


def _outlines_on_imagery(workspace: Workspace, survey: str, outlines: Outlines) -> set[int]:
    """Return the indexes of the outlines that intersect a survey's images, which must be georeferenced."""
    indexes = set()
    for image in (record.image for record in workspace.records(survey)):
        require_georeference(image.path, image.georeference, "hand edits")
        indexes |= set(outlines.find_intersecting(image.georeference, image.bounds))
    return indexes


class Stroke(NamedTuple):
    """The result of a brush stroke: its action in the label log, and how many tiles it labelled or left alone."""

    action: int | None  # None if it labelled nothing
    labelled: int
    kept: int  # tiles that keep another class, because they were labelled one by one


def record_stroke(workspace: Workspace, labels: LabelSet, places: Sequence[Place], code: int, source: str) -> Stroke:
    """Label the tiles of a brush stroke with one class, as one action in the log.

    A tile that was labelled by itself keeps its label, because that took more care than a stroke. Only a few of the
    stroke's tiles are used for training.
    """
    fresh, kept = [], 0
    for place in dict.fromkeys(places):
        old = labels.answers.get(workspace.tile_index(place))
        if old is None or old.code is None or (old.is_brushed and old.code != code):
            fresh.append(place)
        elif old.code != code:
            kept += 1
    if not fresh:
        return Stroke(None, 0, kept)
    training = _pick_evenly_spread(fresh, min(math.ceil(math.sqrt(len(fresh))), MOST_TRAINING_TILES))
    answers = [
        (place, Answer(code, is_pointed=True, is_brushed=True, is_spare=row not in training))
        for row, place in enumerate(fresh)
    ]
    return Stroke(workspace.log.record(answers, source), len(fresh), kept)


def edit_places(workspace: Workspace, places: Sequence[Place], code: int | None, source: str) -> int:
    """Store the union of some tiles as one hand edit, and return its number. A `code` of None is "not surveyed"."""
    records = {image: workspace.record(image) for image, _ in places}
    surveys = {record.survey for record in records.values()}
    if len(surveys) != 1:
        raise ArgumentError("A hand edit takes one tile or more, all of one survey.")
    outlines = []
    for image, record in records.items():
        grid = record.image.georeference
        require_georeference(record.image.path, grid, "hand edits")
        boxes = [
            shapely.box(x, y, x + width, y + height) for image_id, (x, y, width, height) in places if image_id == image
        ]
        outlines.append(shapely.transform(shapely.union_all(boxes), partial(grid.ring_to_map, crs=LONLAT)))
    outline = shapely.union_all(shapely.make_valid(unwrap_antimeridian(np.array(outlines))))
    return workspace.edits.add(surveys.pop(), code, to_wkt(outline), source)


def _pick_evenly_spread(places: list[Place], count: int) -> set[int]:
    """Return the indexes of `count` places that are spread evenly over a stroke.

    The stroke is split into groups and the middle of each is taken. That avoids its edge, where the class is least
    certain.
    """
    points = np.array([window.centre for _, window in places], float)
    groups = [np.arange(len(places))]
    while len(groups) < count:
        largest = groups.pop(int(np.argmax([len(group) for group in groups])))
        along = points[largest, np.ptp(points[largest], axis=0).argmax()]
        groups += np.array_split(largest[np.argsort(along, kind="stable")], 2)
    return {int(g[np.linalg.norm(points[g] - points[g].mean(axis=0), axis=1).argmin()]) for g in groups}
