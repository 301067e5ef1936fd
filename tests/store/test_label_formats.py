"""The same places give the same result in every format, and for every purpose."""

import zipfile
from datetime import date

import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image
from pyproj import CRS

from egeria_al import EgeriaError, EgeriaWarning, Project, Zones
from field_files import dataset, every_format, files_of, gpx, sheet, workbook, zipped
from scenes import CLASSES, ROOT, UTM_SCALE, layout, lonlat, paint, ring, scene, write

POINTS = [shapely.Point(lonlat(x, y)) for x, y in ((20.5, 40.5), (70.5, 10.5), (130.5, 90.5))]
LANDED = {(16, 32, "water"), (64, 0, "land"), (128, 80, "egeria")}
BEDS = [shapely.Polygon(ring(0, 0, 48, 48), [ring(16, 16, 32, 32)]), shapely.Polygon(ring(96, 16, 128, 32))]
IN_BEDS = {(x, y, "water") for x in (0, 16, 32) for y in (0, 16, 32)} - {(16, 16, "water")}
IN_BOX = {(96, 16, "egeria"), (112, 16, "egeria")}
OLD_WORKBOOK = ROOT / "tests" / "fixtures" / "field-files" / "rakes.xls"  # has `POINTS`, on a second sheet
SITE_GRID = 'LOCAL_CS["Site grid",LOCAL_DATUM["Site",0],UNIT["metre",1]]'


@pytest.fixture
def blank(tmp_path, image):
    with Project.create(tmp_path / "blank", [image], CLASSES, jobs=1) as made:
        yield made


def landed(project, path, **options):
    """What a file labels. The import is taken back."""
    project.import_labels(path, **options)
    tiles = {(*label.tile.window[:2], label.name) for label in project.labels}
    project.undo()
    return tiles


def text_file(path, text):
    path.write_text(text, "utf-8")
    return path


def test_one_set_of_points_gives_the_same_labels_and_field_check_in_every_format(tmp_path, blank, project):
    files = every_format(tmp_path / "files", POINTS, CLASSES) | {"rakes.xls": OLD_WORKBOOK}
    assert {name: landed(blank, path) for name, path in files.items()} == dict.fromkeys(files, LANDED)
    agreeing = {name: project.check_field(path).agreeing_exactly for name, path in files.items()}
    assert agreeing == dict.fromkeys(files, 3)


def test_one_set_of_polygons_gives_the_same_labels_zones_area_and_edits_in_every_format(tmp_path, blank):
    for name, path in every_format(tmp_path / "files", BEDS, ["water", "egeria"]).items():
        assert landed(blank, path) == IN_BEDS | IN_BOX, name
        zones = Zones.read(path).outlines
        assert (zones["water"] ^ BEDS[0]).area < BEDS[0].area / 1000, name
        blank.set_area(path)
        assert blank.area.area == pytest.approx(sum(shapely.area(BEDS)), rel=1e-3, abs=0), name
        hectares = {edit.name: edit.hectares / UTM_SCALE for edit in blank.import_edits(path)}
        assert hectares == pytest.approx({"water": 0.0512, "egeria": 0.0128}, rel=1e-3), name
        blank.remove_edits([edit.number for edit in blank.edits])


def test_a_transect_labels_the_tiles_along_it_in_every_format(tmp_path, blank):
    line = shapely.LineString([lonlat(100, -50), lonlat(100, 24), lonlat(135, 24)])
    for name, path in every_format(tmp_path / "files", [line], ["egeria"]).items():
        assert landed(blank, path) == {(96, 0, "egeria"), (128, 16, "egeria"), *IN_BOX}, name
        with pytest.raises(EgeriaError, match="does not end where it began"):
            Zones.read(path)
    in_metres = [("wkt", "class"), ("LINESTRING (500049 4199988, 500063 4199988, 500063 4199989)", "egeria")]
    assert landed(blank, sheet(tmp_path / "metres.csv", in_metres)) == IN_BOX
    ends = [("start lon", "start lat", "end lon", "end lat", "class"), (*lonlat(98, 24), *lonlat(126, 24), "egeria")]
    assert landed(blank, sheet(tmp_path / "ends.csv", ends)) == IN_BOX


def test_a_long_line_is_capped_and_a_hairpin_is_no_polygon(tmp_path, blank):
    blank.configure(tile_size=4)
    line = shapely.LineString([lonlat(x, y) for x, y in ((1, 2), (143, 2), (143, 22), (1, 22))])
    tiles = landed(blank, gpx(tmp_path / "a.gpx", [line], ["water"]))
    assert len(tiles) == 30
    assert all(y in (0, 20) or x == 140 for x, y, _ in tiles)


@pytest.mark.parametrize("kind", ["trk", "rte", "paused"])
def test_a_round_that_ends_near_its_start_is_a_polygon(tmp_path, blank, kind):
    corners = [*ring(96, 16, 128, 32)[:-1], lonlat(98, 16)]
    walk = shapely.MultiLineString([corners[:2], corners[2:]]) if kind == "paused" else shapely.LineString(corners)
    path = gpx(tmp_path / "a.gpx", [POINTS[0], walk], ["water", "egeria"], kind)
    assert [(edit.name, round(edit.hectares, 4)) for edit in blank.import_edits(path)] == [("egeria", 0.0128)]
    assert landed(blank, path, layer="routes" if kind == "rte" else "Tracks") == IN_BOX
    result = blank.import_labels(path)
    assert (result.added, list(result.left_out.values())) == ({"water": 1}, [["egeria"]])


@pytest.mark.parametrize(
    ("header", "sides"),
    [
        ("x,y,width,height", (96, 16, 32, 16)),
        ("col,row,w,h", (96, 16, 32, 16)),
        ("image,xmin,ymin,xmax,ymax,width,height", ("a.tif", 96, 16, 128, 32, 144, 96)),
        ("MinX,MaxY,MaxX,MinY", (500_048, 4_199_992, 500_064, 4_199_984)),
        ("left,top,right,bottom", (500_048, 4_199_992, 500_064, 4_199_984)),
        ("west,south,east,north", (*lonlat(96, 32), *lonlat(128, 16))),
        ("lon_min,lat_min,lon_max,lat_max", (*lonlat(96, 32), *lonlat(128, 16))),
        ("geometry", ("SRID=32610;" + shapely.box(500_048, 4_199_984, 500_064, 4_199_992).wkt,)),
    ],
)
def test_boxes_label_their_inside(tmp_path, blank, header, sides):
    assert landed(blank, sheet(tmp_path / "a.csv", [(*header.split(","), "class"), (*sides, "egeria")])) == IN_BOX


def test_boxes_that_could_be_misread(tmp_path, blank):
    path, header = tmp_path / "a.csv", ("x", "y", "width", "height", "class")
    with pytest.warns(EgeriaWarning, match="south-west corner"):
        assert landed(blank, sheet(path, [header, (500_048, 4_199_984, 16, 8, "egeria")])) == IN_BOX
    with pytest.raises(EgeriaError, match="width and height are not"):
        blank.import_labels(sheet(path, [header, (*lonlat(96, 32), 16, 8, "egeria")]))
    with pytest.raises(EgeriaError, match="shares of the image"):
        blank.import_labels(sheet(path, [header, (0.5, 0.5, 0.2, 0.1, "egeria")]))
    plants = sheet(path, [("lon", "lat", *header[2:]), (*lonlat(130, 90), 40, 60, "egeria")])
    assert landed(blank, plants) == {(128, 80, "egeria")}


def test_boxes_as_zones_need_a_system_unless_they_are_in_degrees(tmp_path):
    path = sheet(
        tmp_path / "a.csv", [("site", "xmin", "ymin", "xmax", "ymax"), ("Bay", 500_048, 4_199_984, 500_064, 4_199_992)]
    )
    with pytest.raises(EgeriaError, match="`crs=`"):
        Zones.read(path)
    assert Zones.read(path, crs="EPSG:32610").outlines["Bay"].bounds == pytest.approx(BEDS[1].bounds, abs=1e-8)
    text_file(path, "site,west,south,east,north\nBay,121 30 W,38 N,121 15 W,38 30 N")
    assert Zones.read(path).outlines["Bay"].bounds == (-121.5, 38, -121.25, 38.5)


def test_a_long_outline_fits_in_a_cell_and_one_that_was_cut_off_is_refused(tmp_path):
    outline = shapely.segmentize(BEDS[1], 1e-7)
    assert len(outline.wkt) > 150_000
    assert Zones.read(sheet(tmp_path / "a.csv", [("name", "wkt"), ("Bay", outline.wkt)])).outlines["Bay"].area > 0
    with pytest.raises(EgeriaError, match=r"line 2.*not a whole shape"):
        Zones.read(sheet(tmp_path / "a.csv", [("name", "wkt"), ("Bay", outline.wkt[:32_767])]))


def test_quadrats_are_told_the_tile_size_and_both_fixes_work(tmp_path, blank, project, egeria):
    quadrats = [shapely.Polygon(ring(x, y, x + 4, y + 4)) for x, y in ((20, 40), (68, 8), (128, 88))]
    path, there = dataset(tmp_path / "plots.gpkg", quadrats, CLASSES), ("--project", blank.folder)
    said = " ".join(egeria("labels", "import", path, *there, status=1).err.split())
    assert all(
        words in said for words in ("3 with a polygon too small", "8 m, or 16 pixels", "--as-points", "--tile-size")
    )
    assert egeria("labels", "import", path, "--as-points", "--json", *there).json["added"] == dict.fromkeys(CLASSES, 1)
    assert {(*label.tile.window[:2], label.name) for label in blank.labels} == LANDED
    blank.undo()
    mixed = blank.import_labels(dataset(tmp_path / "b.gpkg", [quadrats[0], BEDS[1]], ["water", "egeria"]))
    assert [("8 m" in reason, rows) for reason, rows in mixed.left_out.items()] == [(True, ["feature 1"])]
    blank.undo()
    egeria("set", "--tile-size", "2m", *there)
    assert egeria("labels", "import", path, "--json", *there).json["added"] == dict.fromkeys(CLASSES, 1)
    assert project.check_field(path).agreeing_exactly == 3


def test_one_of_several_shapefiles_sheets_layers_or_folders_is_chosen(tmp_path, blank):
    members, sheets, folders = {}, {}, ""
    for name, point in zip(CLASSES, POINTS, strict=True):
        members |= files_of(dataset(tmp_path / f"{name}.shp", [point], [name]), "data/")
        sheets[name] = [("lon", "lat", "class"), (point.x, point.y, name)]
        dataset(tmp_path / "a.gdb", [point], [name], layer=name, append=name != "water")
        place = f"<Point><coordinates>{point.x}, {point.y}</coordinates></Point>"
        folders += f"<Folder><name>{name}</name><Placemark><name>007</name>{place}</Placemark></Folder>"
    packed = zipped(tmp_path / "gdb.zip", files_of(tmp_path / "a.gdb", "a.gdb/"))
    for path in (
        zipped(tmp_path / "a.zip", members),
        workbook(tmp_path / "a.xlsx", **sheets),
        tmp_path / "a.gdb",
        packed,
    ):
        for layer in (None, "reeds"):
            with pytest.raises(EgeriaError, match=rf"{path.name}.*`layer=` \(.*land"):
                blank.import_labels(path, layer=layer)
        for use in (blank.set_zones, blank.set_area):
            with pytest.raises(EgeriaError, match="WKT column" if path.suffix == ".xlsx" else "`layer=`"):
                use(path)
        assert landed(blank, path, layer="Land") == {(64, 0, "land")}
    kml = text_file(tmp_path / "a.kml", f"\n<?xml version='1.0'?><kml><Document>{folders}</Document></kml>")
    assert landed(blank, kml) == LANDED
    assert landed(blank, kml, layer="land") == {(64, 0, "land")}


def test_a_workbooks_dates_formulas_and_wrong_size(tmp_path, project):
    rows = [("lon", "lat", "class", "date"), (POINTS[0].x, 7, "water", date(2027, 6, 3), "a remark")]
    with zipfile.ZipFile(workbook(tmp_path / "a.xlsx", June=rows, Blank=rows[:1])) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    page = "xl/worksheets/sheet1.xml"
    assert "<v>7</v>" in parts[page] and "A1:E2" in parts[page]
    parts[page] = parts[page].replace("<v>7</v>", f"<f>Z1/60</f><v>{POINTS[0].y}</v>").replace("A1:E2", "A1:A1")
    (point,) = project.check_field(zipped(tmp_path / "b.xlsx", parts), first_date="2027-06-03").points
    assert (point.origin, point.lat, point.date) == ("row 2", POINTS[0].y, "2027-06-03")
    assert {point.date for point in project.check_field(OLD_WORKBOOK).points} == {"2027-06-03"}


def test_the_class_is_found_in_a_waypoints_comment(tmp_path, blank):
    words = "<name>001</name><cmt>water</cmt><desc>water</desc><type>user</type>"
    path = gpx(tmp_path / "a.gpx", [], [], more=f'<wpt lat="{POINTS[0].y}" lon="{POINTS[0].x}">{words}</wpt>')
    assert landed(blank, path) == {(16, 32, "water")}
    rivals = [("lon", "lat", "species", "type"), (POINTS[0].x, POINTS[0].y, "EGDE", "water")]
    with pytest.raises(EgeriaError, match=r"`field=` \(species, type\)"):
        blank.import_labels(sheet(tmp_path / "a.csv", rivals))


@pytest.mark.parametrize("name", ["a.xlsx", "a.zip", "a.kmz"])
def test_an_audits_answers_come_back_in_other_formats(tmp_path, project, name):
    points = project.audit(30)
    rows = [("point", "answer"), *((point.id, CLASSES[point.x // 48]) for point in points)]
    if name == "a.xlsx":
        workbook(tmp_path / name, Audit=rows)
    else:
        places = [shapely.Point(lonlat(point.x, point.y)) for point in points]
        kml = dataset(tmp_path / "a.kml", places, [f"{number} {answer}" for number, answer in rows[1:]], field="Name")
        zipped(tmp_path / name, {"answers.kml": kml.read_bytes()})
    assert project.import_answers(tmp_path / name).new == 30


@pytest.fixture
def on_site(tmp_path):
    image = write(tmp_path / "site.tif", scene(), crs=SITE_GRID, transform=Affine(0.5, 0, -20, 0, -0.5, 30))
    with Project.create(tmp_path / "site", [image], CLASSES, jobs=1) as made:
        yield made


@pytest.mark.parametrize(
    ("name", "crs", "metres"),
    [
        ("a.shp", SITE_GRID, 1),
        ("a.gpkg", CRS(SITE_GRID.replace("Site grid", "SITE_GRID")).to_wkt(), 1),
        ("a.gpkg", SITE_GRID.replace('"metre",1', '"foot",0.3048'), 0.3048),
    ],
)
def test_the_images_own_local_system_in_another_spelling(tmp_path, on_site, name, crs, metres):
    path = dataset(tmp_path / name, [shapely.box(*np.array([28, 14, 44, 22]) / metres)], ["egeria"], crs)
    assert landed(on_site, path) == IN_BOX
    assert on_site.import_edits(path)[0].hectares == pytest.approx(16 * 8e-4)


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", SITE_GRID.replace("Site grid", "Quarry")), ("a.geojson", None)])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_another_system_is_not_taken_for_the_local_one_unasked(tmp_path, on_site, name, crs):
    path = dataset(tmp_path / name, [shapely.box(28, 14, 44, 22)], ["egeria"], crs)
    with pytest.raises(EgeriaError, match="give `crs='map'`"):
        on_site.import_labels(path)
    assert landed(on_site, path, crs="map") == IN_BOX


def test_files_that_hold_no_places_are_named_for_what_they_are(tmp_path, blank, model_file):
    whole = zipped(tmp_path / "a.zip", files_of(dataset(tmp_path / "a.shp", POINTS, CLASSES))).read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[:-40])
    (tmp_path / "cut.xls").write_bytes(OLD_WORKBOOK.read_bytes()[:700])
    comma = "<kml><Placemark><Point><coordinates>-123,1,37,9</coordinates></Point></Placemark></kml>"
    for path, words in {
        model_file: "is a model",
        blank.folder / "egeria.sqlite": "Project.merge",
        tmp_path / "cut.zip": "damaged or cut short",
        tmp_path / "cut.xls": "not a readable workbook",
        zipped(tmp_path / "lone.zip", {"a.shp": (tmp_path / "a.shp").read_bytes()}): r"\(a\.shp\).*\.shx and \.dbf",
        zipped(tmp_path / "masks.zip", {"a.png": "mask"}): "a.png: not a readable image",
        text_file(tmp_path / "link.kml", "<kml><NetworkLink/></kml>"): "only a link",
        text_file(tmp_path / "comma.kml", comma): "feature 1: its coordinates",
        text_file(tmp_path / "a.gpx", '<gpx><wpt lat="" lon="3"/></gpx>'): "not a position",
    }.items():
        with pytest.raises(EgeriaError, match=f"{path.name}.*{words}"):
            blank.import_labels(path)


@pytest.mark.parametrize(("hole", "nodata"), [(np.finfo("float32").min,) * 2, (np.nan, None), (-9999, -9999)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_masks_nodata_is_unlabelled(tmp_path, blank, hole, nodata):
    mask = layout()[None].astype("float32")
    mask[:, :48] = hole
    path = write(tmp_path / "a_mask.tif", mask, nodata=nodata)
    assert landed(blank, path, values="codes") == {
        (x, y, CLASSES[x // 48]) for x in range(0, 144, 16) for y in (48, 64, 80)
    }


def test_a_masks_nodata_can_be_made_a_class(tmp_path, blank):
    path = write(tmp_path / "a_mask.tif", layout()[None], nodata=0)
    assert blank.import_labels(path, values="1=land,2=egeria").added == {"land": 18, "egeria": 18}
    assert blank.import_labels(path, values="codes").added == {"water": 18}


@pytest.mark.parametrize(("turn", "axes"), [("upside down", 0), ("mirrored", 1), ("turned by 180", (0, 1))])
def test_a_turned_mask_is_noticed(tmp_path, turn, axes):
    truth = np.random.default_rng(0).integers(0, 3, (5, 6), np.uint8).repeat(32, 0).repeat(32, 1)[:150]
    project = Project.create(tmp_path / "p", [write(tmp_path / "a.tif", paint(truth))], CLASSES, jobs=1)
    Image.fromarray(truth).save(tmp_path / "a.png")
    assert landed(project, tmp_path / "a.png", values="codes")
    Image.fromarray(np.flip(truth, axes)).save(tmp_path / "a.png")
    with pytest.raises(EgeriaError, match=f"a.png: seems to be {turn}"):
        project.import_labels(tmp_path / "a.png", values="codes")
