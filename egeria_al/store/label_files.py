"""Importing labels from files, and exporting them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from egeria_al.core.errors import InputError, warn
from egeria_al.core.files import PathLike
from egeria_al.core.names import counted, name_key, normalise_heading
from egeria_al.core.tiles import Window
from egeria_al.geo import headings
from egeria_al.geo.datasets import SHAPEFILE, is_geodatabase
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.headings import PLACES
from egeria_al.geo.readers import Records, read_records
from egeria_al.geo.writers import write_points
from egeria_al.imagery.discover import SUFFIXES
from egeria_al.store.catalog import ImageRecord, checked_name
from egeria_al.store.class_columns import CLASS, NO_CLASS, parse_values, translate_class_name
from egeria_al.store.label_log import Answer, Place
from egeria_al.store.labels import as_label, resolve_labels
from egeria_al.store.locate import Locator, find_record, is_drawn_on_files
from egeria_al.store.mask_exports import is_zip_of_masks, unpacked, with_colour_table
from egeria_al.store.masks import find_masks, sample_mask
from egeria_al.store.placement import Placement
from egeria_al.store.shapes import MAP, PIXEL, TOO_THIN, mixed_tiles
from egeria_al.store.stations import ABSENT, found_classes, has_stations, rows_that_count, species_texts
from egeria_al.store.workspace import Workspace

# The spellings of a true flag: as the export writes it, and as a GIS or a spreadsheet may save it again.
YES = ("1", "true", "yes")
TWO_CLASSES = "in a tile for which the file gives two classes"
UNREAD_LINES = "tracks or routes beside the waypoints (`layer='tracks'` or `layer='routes'` reads those)"
OTHER_LABEL = "in a tile that has another label (`overwrite=True` replaces it)"

POSITION = ["image", "x", "y", "lon", "lat"]
HEADINGS = ["class", "survey", *POSITION, *Window._fields, "fingerprint", "pointed", "confirmed"]
HEADINGS += ["also", "brushed", "spare", "labeller"]
DEGREE_DECIMALS = 9  # a tenth of a millimetre


@dataclass(frozen=True)
class ImportOptions:
    """The options of `Project.import_labels`, which describes each of them."""

    survey: str | None = None
    image: PathLike | None = None
    crs: str | None = None
    layer: str | None = None
    field: str | None = None
    values: str | None = None
    add_classes: bool = False
    overwrite: bool = False
    as_points: bool = False
    aligned: bool | None = None


@dataclass(frozen=True)
class Imported:
    """The result of `Project.import_labels`.

    Attributes
    ----------
    added : dict of str to int
        The number of new labels in each class.
    already_there : int
        The number of labels that the project already had.
    left_out : dict of str to list of str
        For each reason, the lines, features or files that gave no label.
    new_classes : list of str
        The classes that were added.
    """

    added: dict[str, int]
    already_there: int
    left_out: dict[str, list[str]]
    new_classes: list[str]


class _FileLabel(NamedTuple):
    """The class that an imported file gives to one tile, before it is checked against the project."""

    name: str
    place: Place | str  # the tile, or the reason why there is none
    origin: str  # the line, feature or file that it came from
    also: str = ""
    answer: Answer = Answer(None)  # the flags and the labeller; the class codes are filled in later


def import_labels(workspace: Workspace, path: Path, options: ImportOptions) -> Imported:
    """Import labels from a table, a vector file or masks, as one action that one undo takes back.

    A tile is left out if the file gives it two classes, or if it already has another label and `options.overwrite` is
    false. Raise `InputError` if no label falls on a tile.
    """
    left_out: dict[str, list[str]] = defaultdict(list)
    by_place: dict[Place, list[_FileLabel]] = defaultdict(list)
    for label in _read_file_labels(workspace, path, options):
        if not label.name:
            left_out[NO_CLASS].append(label.origin)
        elif isinstance(label.place, str):
            left_out[label.place].append(label.origin)
        else:
            by_place[label.place].append(label)
    if not by_place:
        raise _no_labels_error(workspace, path, options, left_out)
    if TOO_THIN in left_out:
        left_out[f"{TOO_THIN} ({_tile_size_advice(workspace, options)})"] = left_out.pop(TOO_THIN)

    names = list(
        dict.fromkeys(name for labels in by_place.values() for m in labels for name in (m.name, m.also) if name)
    )
    fresh: list[tuple[Place, Answer]] = []
    already_there = 0
    with workspace.catalog.changing():
        new_classes = _add_missing_classes(workspace, path, names, options.add_classes)
        classes = workspace.classes
        codes = {name: classes.code(name) for name in names}
        present = _current_codes(workspace, list(by_place))
        for place, labels in by_place.items():
            code = codes[labels[0].name]
            if any(codes[label.name] != code for label in labels):
                left_out[TWO_CLASSES] += [label.origin for label in labels]
            elif present[place] == code:
                already_there += 1
            elif present[place] is not None and not options.overwrite:
                left_out[OTHER_LABEL] += [label.origin for label in labels]
            else:
                also = next((codes[label.also] for label in labels if label.also and codes[label.also] != code), None)
                fresh.append((place, labels[0].answer._replace(code=code, also=also)))
        if fresh:
            workspace.log.record(fresh, f"import {path.name!a}")

    counts = Counter(answer.code for _, answer in fresh)
    added = {name: counts[code] for code, name in classes.active.items() if counts[code]}
    distinct = {reason: list(dict.fromkeys(rows)) for reason, rows in left_out.items()}
    return Imported(added, already_there, distinct, new_classes)


def _no_labels_error(
    workspace: Workspace, path: Path, options: ImportOptions, left_out: dict[str, list[str]]
) -> InputError:
    """Build the error for a file that gave no label, with the reasons and what to try."""
    reasons = "; ".join(f"{len(set(rows))} {reason}" for reason, rows in left_out.items()) or "it marks no tile"
    advice = "Check its coordinates, `crs=`, `image=` and `survey=`"
    if TOO_THIN in left_out:
        advice = f"Here {_tile_size_advice(workspace, options)}"
    elif set(left_out) == {NO_CLASS}:
        advice = "Fill in the classes, or name their column with `field=`"
    return InputError(f"{path}: no label could be imported ({reasons}). {advice}.")


def _tile_size_advice(workspace: Workspace, options: ImportOptions) -> str:
    """Return advice for polygons that are too small for a tile, including the size of a tile."""
    record = workspace.records(workspace.survey(options.survey))[0]
    pixels = workspace.tiling(record).size
    metres = record.image.georeference.resolution(record.image.width, record.image.height)
    side = f"{pixels * metres:.3g} m, or {pixels} pixels," if metres else f"{pixels} pixels"
    return (
        f"a tile is {side} across: `Project.import_labels(as_points=True)` labels the tile under the middle of each, "
        "and `Project.configure(tile_size=)` makes tiles smaller"
    )


def _holds_masks(path: Path) -> bool:
    """Tell whether a path is a mask, or a folder or zip of masks. A geodatabase or a Shapefile's folder is neither."""
    if not path.is_dir():
        return path.suffix.lower() in SUFFIXES or is_zip_of_masks(path)
    if is_geodatabase(path):
        return False
    suffixes = {file.suffix.lower() for file in path.iterdir()}
    return SHAPEFILE not in suffixes or bool(suffixes.intersection(SUFFIXES))


def _current_codes(workspace: Workspace, places: list[Place]) -> dict[Place, int | None]:
    """Return the class code that each place has now, or None if it has none.

    A label for exactly that place comes first, even if a later label supersedes it. Otherwise the label of the tile
    that contains the place is used.
    """
    logged = workspace.log.latest_answers()
    by_tile = resolve_labels(workspace).answers
    active = workspace.classes.active
    codes: dict[Place, int | None] = dict.fromkeys(places)
    for place in places:
        if place in logged and (code := logged[place].code) is not None and workspace.classes.targets[code] in active:
            codes[place] = workspace.classes.targets[code]
        elif answer := by_tile.get(workspace.tile_index(place)):
            codes[place] = answer.code
    return codes


def _add_missing_classes(workspace: Workspace, path: Path, names: list[str], may_add: bool) -> list[str]:
    """Add the classes in `names` that the project lacks, and return them. Raise instead unless `may_add`."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name_key(name), name)
    new = [name for name in spellings.values() if workspace.classes.find(name) is None]
    if new and not may_add:
        raise InputError(
            f"{path}: has classes that the project lacks: {', '.join(map(repr, new[:10]))}. It has "
            f"{', '.join(workspace.classes.active.values())}. Correct them, map them with `values='OLD=NEW'`, "
            "or pass `add_classes=True`."
        )
    for name in new:
        workspace.catalog.add_class(name)
    return [checked_name(name, "class") for name in new]


def _read_file_labels(workspace: Workspace, path: Path, options: ImportOptions) -> Iterator[_FileLabel]:
    """Yield the labels in a table, a vector file, a mask or a folder of masks."""
    image = find_record(workspace, options.image) if options.image else None
    values = parse_values(options.values, list(workspace.classes.names)) if options.values else {}
    if not _holds_masks(path):
        yield from _read_row_labels(workspace, path, image, values, options)
        return
    with unpacked(path) as place_of_masks:
        for file, record in find_masks(workspace, place_of_masks, image):
            if record is None:
                yield _FileLabel("?", "named after no image of the project", file.name)
                continue
            table = with_colour_table(file, values, list(workspace.classes.active.values()))
            for name, also, place in sample_mask(workspace, file, record, table, bool(options.aligned)):
                yield _FileLabel(name, place, file.name, also)


def _read_row_labels(
    workspace: Workspace, path: Path, image: ImageRecord | None, values: dict[str, str], options: ImportOptions
) -> Iterator[_FileLabel]:
    """Yield the labels in the rows of a table or vector file, then mixed labels along its polygons' borders."""
    class_headings = [normalise_heading(options.field)] if options.field else CLASS
    wanted = (
        f"a class column ({options.field or 'class or label; else give `field=`'}) and coordinates "
        "(lon,lat or easting,northing or x,y)"
    )
    crs = None if options.crs in (PIXEL, MAP) else options.crs
    rows = read_records(path, [class_headings, PLACES], wanted, options.layer, crs)
    survey = workspace.survey(options.survey)
    for record in workspace.records(survey):
        workspace.refuse_altered(record)
    is_in_pixels = options.crs == PIXEL or rows.table.find([*headings.COLUMN, "fingerprint"]) is not None
    as_filed = options.aligned is False if is_in_pixels else is_drawn_on_files(workspace, survey, path, options.aligned)
    locator = Locator(workspace, survey, as_filed)
    placement = Placement(locator, rows, image, options.crs, options.as_points)
    places = placement.places()

    blank = [""] * len(places)
    names = found_classes(workspace, rows, options.field, values)
    counting: Sequence[int] = range(len(names))
    if has_stations(rows) and all(len(own) == 1 for own in places):
        keys = [row if isinstance(own[0], str) else own[0] for row, own in enumerate(places)]
        counting = rows_that_count(workspace, names, species_texts(rows, names), keys)
    names = ["" if name == ABSENT else name for name in names]  # that does not say which class is there
    seconds = [text and translate_class_name(values, text) for text in rows.texts(["also"]) or blank]
    origins = rows.origins
    pointed, confirmed, brushed, spare = (
        _read_flags(rows, flag) for flag in ("pointed", "confirmed", "brushed", "spare")
    )
    borders = mixed_tiles(placement.label_shapes, names) if placement.label_shapes else {}
    labellers = rows.texts(["labeller"]) or blank
    for row in counting:
        who = checked_name(labellers[row], "labeller") if labellers[row] else None
        answer = Answer(None, pointed[row], confirmed[row], None, brushed[row], spare[row], who)
        unmixed = (place for place in places[row] if place not in borders)
        yield from (_FileLabel(names[row], place, origins[row], seconds[row], answer) for place in unmixed)
    for place, (main, second) in borders.items():
        yield _FileLabel(names[main], place, origins[main], names[second])
    yield from (_FileLabel("?", UNREAD_LINES, name) for name in rows.unread_lines)


def _read_flags(rows: Records, heading: str) -> list[bool]:
    """Read a yes/no column of a file that `export_labels` wrote. For any other file, all rows are False.

    In a table from the field, a column such as "confirmed" would mean something else.
    """
    is_export = rows.table.find(["pointed"]) is not None and rows.table.find(["confirmed"]) is not None
    texts = rows.texts([heading]) if is_export else None
    return [name_key(text) in YES for text in texts or [""] * len(rows.table.rows)]


def position_columns(record: ImageRecord, x: int, y: int) -> dict[str, object]:
    """Return the `POSITION` columns for a pixel. Longitude and latitude are None without georeferencing."""
    lon = lat = None
    if record.image.georeference.on_earth:
        angles = record.image.georeference.to_map(x + 0.5, y + 0.5, LONLAT)
        lon, lat = (round(float(angle), DEGREE_DECIMALS) for angle in angles)
    return {"image": record.image.path.name, "x": x, "y": y, "lon": lon, "lat": lat}


def write_rows(path: Path, layer: str, headings: list[str], rows: list[dict[str, object]]) -> None:
    """Write rows as points to a CSV, GeoPackage or GeoJSON file, with the columns in `headings`."""
    write_points(path, layer, {heading: [row[heading] for row in rows] for heading in headings})


def export_labels(workspace: Workspace, path: Path) -> None:
    """Write the labels that count to a file. Warn about the stored labels that are left out."""
    resolved = resolve_labels(workspace)
    rows = []
    for answer in resolved.labels:
        record = workspace.record(answer.image)
        label = as_label(workspace, answer)
        row = {
            "class": label.name,
            "survey": record.survey,
            **position_columns(record, *answer.window.centre),
            **answer.window._asdict(),
            "fingerprint": record.fingerprint,
            "pointed": int(answer.is_pointed),
            "confirmed": int(answer.is_confirmed),
            "also": label.also or "",
            "brushed": int(label.brushed),
            "spare": int(label.spare),
            "labeller": label.labeller or "",
        }
        rows.append(row)
    write_rows(path, "labels", HEADINGS, rows)
    if resolved.set_aside:
        warn(f"{path}: leaves out {counted(resolved.set_aside, 'label')} of removed classes. They stay in the project.")
    if resolved.superseded:
        warn(
            f"{path}: leaves out {counted(resolved.superseded, 'label')} on tiles that have a later label at this "
            "tile size. They stay in the project, and count again at the size that they were given at."
        )
