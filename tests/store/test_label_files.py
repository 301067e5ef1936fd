"""Input forms 41 to 50, and export."""

import json
from contextlib import suppress

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given, settings, strategies as st
from PIL import Image
from rasterio.transform import from_origin

from egeria_al import EgeriaError, Project
from scenes import CLASSES, expecting, geojson, layout, lonlat, ring, scene, write

POINTS = [(20.5, 40.5, "water"), (70.5, 10.5, "land"), (130.5, 90.5, "egeria")]
LANDED = {(16, 32, "water"), (64, 0, "land"), (128, 80, "egeria")}
COLOURS = np.array([(0, 0, 255), (200, 180, 0), (0, 255, 0)], np.uint8)
COLOUR_TABLE = "#0000ff=water,#C8B400=land,#00ff00=egeria"


@pytest.fixture
def blank(tmp_path, image):
    return Project.create(tmp_path / "blank", [image], CLASSES, jobs=1)


def landed(project):
    return {(*label.tile.window[:2], label.name) for label in project.labels}


def load(project, text, encoding="utf-8", **options):
    (project.folder / "in.csv").write_text(text, encoding)
    return project.import_labels(project.folder / "in.csv", **options)


def table(header, place):
    return "\n".join([header, *(",".join(map(str, (*place(x, y), name))) for x, y, name in POINTS)])


def vector(path, shapes, fields, crs, **options):
    columns = [np.array(values, object) for values in fields.values()]
    pyogrio.raw.write(
        str(path), shapely.to_wkb(shapes), columns, list(fields), geometry_type=shapes[0].geom_type, crs=crs, **options
    )
    return path


def utm(x, y):
    return 500_000 + x / 2, 4_200_000 - y / 2


@pytest.mark.parametrize("separator", [";", "\t"])
def test_separators_and_decimal_commas(blank, separator):
    load(blank, table("lon,lat,class", lonlat).replace(",", separator).replace(".", ","))
    assert landed(blank) == LANDED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_encodings(blank, encoding):
    blank.rename_class("egeria", "élodée")
    load(blank, "Relevé\n\nCol,Row,Class\n130,90,Élodée\n,,\n\n", encoding)
    assert landed(blank) == {(128, 80, "élodée")}


@pytest.mark.parametrize(
    ("header", "place"),
    [
        ("Latitude,Longitude,label", lambda x, y: lonlat(x, y)[::-1]),
        ("row,col,class", lambda x, y: (y, x)),
        ("easting,northing,class", utm),
        ("X,Y,class", utm),
        ("x,y,class", lonlat),
        ("image,x,y,class", lambda x, y: ("A.TIF", x, y)),
    ],
)
def test_headers_say_what_the_coordinates_are(blank, header, place):
    load(blank, table(header, place))
    assert landed(blank) == LANDED


@pytest.mark.parametrize(
    ("header", "place"), [("lat,lon,class", lonlat), ("y,x,class", utm), ("row,col,class", lambda x, y: (x, y))]
)
def test_swapped_coordinates(blank, header, place):
    with pytest.raises(EgeriaError, match="swapped"):
        load(blank, table(header, place))


def test_pixels_or_degrees(tmp_path):
    from rasterio.transform import from_origin

    image = write(tmp_path / "a.tif", scene(), crs="EPSG:4326", transform=from_origin(8, 50, 1e-5, 1e-5))
    project = Project.create(tmp_path / "p", [image], CLASSES)
    with pytest.raises(EgeriaError, match="several ways"):
        load(project, "x,y,class\n8.001,49.9999,land")
    load(project, "x,y,class\n8.001,49.9999,land", crs="pixel")
    assert landed(project) == {(0, 48, "land")}


def test_class_names(blank):
    text = "col,row,class\n1,1,WATER\n20,1,water \n40,1,None\n60,1,1\n80,1,1.0\n"
    with pytest.raises(EgeriaError, match="lacks: 'None', '1'"):
        load(blank, text)
    assert (blank.labels, blank.classes) == ([], CLASSES)
    result = load(blank, text, add_classes=True)
    assert (result.added, result.new_classes) == ({"water": 2, "None": 1, "1": 2}, ["None", "1"])


def test_points_that_do_not_land(tmp_path):
    project = Project.create(
        tmp_path / "p", [write(tmp_path / "a.tif", scene() * (np.arange(144) > 15), nodata=0)], CLASSES
    )
    result = load(project, "col,row,class\n-1,5,land\n5,5,land\n40,40,land\n41,41,water\n70,70,land\n,,land\n90,9,\n")
    assert landed(project) == {(64, 64, "land")}
    assert result.left_out == {
        "outside the imagery": ["line 2"],
        "on the collar, a cloud or no data": ["line 3"],
        "in a tile for which the file gives two classes": ["line 4", "line 5"],
        "without a position": ["line 7"],
        "without a class": ["line 8"],
    }
    with pytest.raises(EgeriaError, match=r"no label could be imported \(1 outside"):
        load(project, "col,row,class\n900,900,land")


def test_an_import_is_one_step_and_adds_nothing_twice(blank, image):
    blank.label(blank.tile_at(image, 20, 40), "land")
    text = table("col,row,class", lambda x, y: (x, y))
    assert load(blank, text).added == {"land": 1, "egeria": 1}
    again = load(blank, text)
    assert (again.added, again.already_there) == ({}, 2)
    blank.undo()
    assert landed(blank) == {(16, 32, "land")}
    with pytest.raises(EgeriaError, match=r"line 5, column 'col': 'ten'"):
        load(blank, text + "\nten,1,land")
    assert len(blank.labels) == 1
    load(blank, text, overwrite=True)
    assert landed(blank) == LANDED


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_polygons_in_another_crs(tmp_path, blank, name):
    from pyproj import Transformer

    corners = [Transformer.from_crs(4326, 3857, always_xy=True).transform(*corner) for corner in ring(95, 15, 129, 33)]
    blank.import_labels(vector(tmp_path / name, [shapely.Polygon(corners)], {"cover": ["egeria"]}, "EPSG:3857"))
    assert landed(blank) == {(96, 16, "egeria"), (112, 16, "egeria")}


def test_a_shapefile_without_its_prj(tmp_path, blank):
    path = vector(tmp_path / "a.shp", [shapely.Point(utm(70, 10))], {"class": ["land"]}, "EPSG:32610")
    (tmp_path / "a.prj").unlink()
    with pytest.raises(EgeriaError, match="no coordinate system"):
        blank.import_labels(path)
    assert blank.import_labels(path, crs="EPSG:32610").added == {"land": 1}


def test_odd_shapes(tmp_path, blank):
    bow_tie = [lonlat(x, y) for x, y in ((96, 0), (144, 96), (96, 96), (144, 0), (96, 0))]
    path = geojson(
        tmp_path / "a.geojson",
        ({"class": "water"}, "Polygon", [ring(0, 0, 48, 48)[::-1], ring(16, 16, 32, 32)]),
        ({"class": "land"}, "MultiPolygon", [[[(*c, 9) for c in ring(48, top, 64, top + 16)]] for top in (0, 64)]),
        ({"class": "egeria"}, "Polygon", [bow_tie]),
        ({"class": "land"}, "Polygon", []),
        ({"class": "land"}, None, None),
    )
    result = blank.import_labels(path)
    assert (result.added["water"], result.added["land"], list(result.left_out.values())) == (
        8,
        2,
        [["feature 4", "feature 5"]],
    )
    assert {(112, 0, "egeria"), (112, 80, "egeria")} <= landed(blank)
    assert (16, 16, "water") not in landed(blank)


def test_a_misspelt_feature_is_not_dropped(tmp_path, blank):
    path = geojson(tmp_path / "a.geojson", *(({"class": name}, "Point", lonlat(x, y)) for x, y, name in POINTS))
    path.write_text(path.read_text().replace('"Feature"', '"feature "', 1), "utf-16")
    blank.import_labels(path)
    assert landed(blank) == LANDED


def test_a_huge_polygon_does_not_swamp_the_rest(tmp_path, blank):
    blank.configure(tile_size=4)
    path = geojson(tmp_path / "a.geojson", ({"class": "water"}, "Polygon", [ring(-9000, -9000, 9000, 9000)]))
    assert blank.import_labels(path).added == {"water": 30}
    assert np.ptp([label.tile.window.row_off for label in blank.labels]) > 60


def test_layers_and_fields(tmp_path, blank):
    for layer in ("june", "july"):
        vector(
            tmp_path / "a.gpkg",
            [shapely.Point(utm(70, 10))],
            {"seen": ["land"], "by": ["boat"]},
            "EPSG:32610",
            layer=layer,
        )
    with pytest.raises(EgeriaError, match=r"`layer=` \(june, july\)"):
        blank.import_labels(tmp_path / "a.gpkg")
    with pytest.raises(EgeriaError, match=r"`field=` \(seen, by\)"):
        blank.import_labels(tmp_path / "a.gpkg", layer="july")
    assert blank.import_labels(tmp_path / "a.gpkg", layer="july", field="Seen").added == {"land": 1}


@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (Image.fromarray(COLOURS[layout()]), COLOUR_TABLE),
        (Image.fromarray(COLOURS[layout()]).quantize(3), COLOUR_TABLE),
        (Image.fromarray(layout()), "codes"),
        (Image.fromarray(np.array([0, 128, 255], np.uint8)[layout()]), "0=water,128=land,255=egeria"),
    ],
)
def test_masks(tmp_path, blank, mask, values):
    mask.save(tmp_path / "a_mask.png")
    with pytest.raises(EgeriaError, match="say what these values mean"):
        blank.import_labels(tmp_path / "a_mask.png")
    blank.import_labels(tmp_path / "a_mask.png", values=values)
    assert landed(blank) == {(x, y, CLASSES[x // 48]) for x in range(0, 144, 16) for y in range(0, 96, 16)}


def test_an_unknown_colour(tmp_path, blank):
    Image.fromarray(COLOURS[layout()]).save(tmp_path / "a.png")
    with pytest.raises(EgeriaError, match="#c8b400"):
        blank.import_labels(tmp_path / "a.png", values="#0000ff=water,#00ff00=egeria")
    assert blank.import_labels(tmp_path / "a.png", values="#0000ff=water,#00ff00=egeria,#c8b400=skip").added == {
        "water": 18,
        "egeria": 18,
    }


def test_jpeg_and_resized_masks(tmp_path, blank, image):
    shifted = Image.fromarray(COLOURS[np.roll(layout(), 7, axis=1)])
    shifted.save(tmp_path / "m.jpg", quality=60)
    blank.import_labels(tmp_path / "m.jpg", image=image, values=COLOUR_TABLE)
    assert landed(blank) == {(x, y, CLASSES[x // 48]) for x in range(0, 144, 16) for y in range(0, 96, 16)}
    # Seven columns of each stripe's first tile are of the stripe before it.
    seconds = {(label.tile.window.col_off, label.also) for label in blank.labels}
    assert seconds == {(x, None if x % 48 else CLASSES[x // 48 - 1]) for x in range(0, 144, 16)}
    shifted.reduce(2).save(tmp_path / "a.png")
    with pytest.raises(EgeriaError, match=r"72 x 48 pixels, but a\.tif is 144 x 96"):
        blank.import_labels(tmp_path / "a.png", values=COLOUR_TABLE)


@pytest.mark.parametrize("name", ["l.csv", "l.gpkg", "l.geojson", "new! #2.gpkg"])
@expecting("unlike anything labelled")
def test_export_reads_back_exactly(tmp_path, project, image, name):
    plain = write(tmp_path / "other" / "a.png", scene(50, 50))
    project.add([plain], survey="later")
    project.label(project.tile_at(plain, 49, 49), "land")
    project.rename_class("egeria", "=1+1 <b>é")
    project.export_labels(tmp_path / name)
    other = Project.create(tmp_path / "q", [image, plain], project.classes, tile_size=10)
    other.import_labels(tmp_path / name)
    assert other.labels == project.labels
    assert project.import_labels(tmp_path / name).already_there == 13


def test_exported_labels_do_not_land_on_next_years_image_of_the_same_name(tmp_path, project):
    project.export_labels(tmp_path / "l.csv")
    later = Project.create(tmp_path / "q", [write(tmp_path / "later" / "a.tif", scene(seed=5))], CLASSES)
    with pytest.raises(EgeriaError, match="made on another image"):
        later.import_labels(tmp_path / "l.csv")


@settings(max_examples=250)
@given(st.data())
def test_mutated_files_give_a_result_or_our_own_error(tmp_path, blank, image, data):
    if not (tmp_path / "seed.csv").exists():
        load(blank, table("lon,lat,class", lonlat))
        blank.export_labels(tmp_path / "seed.csv")
        blank.export_labels(tmp_path / "seed.gpkg")
        geojson(
            tmp_path / "seed.geojson",
            ({"class": "land"}, "Polygon", [ring(0, 0, 48, 48)]),
            ({"class": "water"}, "Point", lonlat(99, 9)),
        )
        (tmp_path / "seed.txt").write_text(table("x,y,class", utm))
        Image.fromarray(layout()).save(tmp_path / "seed.png")
        for whole in sorted(tmp_path.glob("seed.*")):  # or refusing everything would pass
            result = blank.import_labels(whole, values="codes", image=image, overwrite=True)
            assert result.added or result.already_there
    suffix = data.draw(st.sampled_from([".csv", ".txt", ".geojson", ".geojson", ".gpkg", ".png"]))
    content = bytearray((tmp_path / f"seed{suffix}").read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content) - 1))
        piece = data.draw(
            st.sampled_from([b"", b"0", b"9e99", b"-", b",", b'"', b"\n", b"\xff", b"\0", b"[", b"null", b"."])
        )
        content[at : at + data.draw(st.sampled_from([0, 1, 1, 7]))] = piece
    (tmp_path / f"a{suffix}").write_bytes(content)
    before = blank.labels
    with suppress(EgeriaError):
        result = blank.import_labels(tmp_path / f"a{suffix}", values="codes")
        assert len(blank.labels) == len(before) + sum(result.added.values())
        json.dumps(result.left_out)
        return
    assert blank.labels == before


def test_class_numbers_in_a_mask_are_not_taken_for_shades_of_black(tmp_path, blank):
    Image.fromarray(layout()).save(tmp_path / "a.png")
    with pytest.raises(EgeriaError, match=r"say what these values mean: (1, 2|2, 1)"):
        blank.import_labels(tmp_path / "a.png", values="0=water,255=egeria")


def test_a_mask_must_cover_its_images_ground(tmp_path, blank):
    write(tmp_path / "far" / "a.tif", layout()[None], transform=from_origin(510_000, 4_200_000, 0.5, 0.5))
    with pytest.raises(EgeriaError, match="covers other ground"):
        blank.import_labels(tmp_path / "far", values="codes")
    added = blank.import_labels(write(tmp_path / "near" / "a.tif", layout()[None]), values="codes").added
    assert added == dict.fromkeys(CLASSES, 18)
