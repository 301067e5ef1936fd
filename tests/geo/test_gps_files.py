"""GPX files that fit a GPS unit."""

from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

from egeria_al import EgeriaWarning
from egeria_al.geo.gps_files import further_files, gps_writer, tracks_of
from egeria_al.geo.writers import Placemark

METRE = 1 / 111_000


def write(path, outlines):
    with gps_writer(path) as add:
        for number, outline in enumerate(outlines, 1):
            add(Placemark(f"P{number:03d}", 0, 0, outline, number=number))
    return [ElementTree.parse(file).getroot() for file in (path, *further_files(path))]


def names(roots, kind):
    return [[each.findtext("{*}name") for each in root.findall(f"{{*}}{kind}")] for root in roots]


def wavy(radius, waves, depth):
    angles = np.linspace(0, 2 * np.pi, 20_000)
    radii = METRE * (radius + depth * np.sin(waves * angles))
    return shapely.Polygon(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]))


def test_many_patches_go_into_several_files_in_their_order(tmp_path):
    path, box = tmp_path / "a.gpx", shapely.box(0, 0, METRE, METRE)
    roots = write(path, [box] * 450)
    assert [len(own) for own in names(roots, "trk")] == [200, 200, 50]
    assert [name for own in names(roots, "wpt") for name in own] == [f"P{number:03d}" for number in range(1, 451)]
    with (tmp_path / "a-2.gpx").open("a") as file:
        file.write("<!-- the crew's -->")
    with pytest.warns(EgeriaWarning, match="a-2.gpx: is out of date, but may hold somebody's work"):
        assert len(write(path, [box] * 200)) == 1
    assert sorted(
        str(file.relative_to(tmp_path).as_posix()) for file in tmp_path.rglob("*.gpx") if ".egeria" not in str(file)
    ) == ["a.gpx", "outdated/a-2.gpx"]


@pytest.mark.parametrize(("outline", "is_split"), [(wavy(100, 300, 0.5), False), (wavy(3000, 600, 30), True)])
def test_a_long_outline_is_simplified_and_only_then_split(tmp_path, outline, is_split):
    tracks = tracks_of(outline)
    assert (len(tracks) > 1, max(sum(map(len, track)) for track in tracks) <= 500) == (is_split, True)
    line = shapely.LineString(np.concatenate([segment for track in tracks for segment in track]))
    assert shapely.distance(shapely.points(outline.exterior.coords[::20]), line).max() < 4 * METRE
    roots = write(tmp_path / "a.gpx", [outline])
    assert (names(roots, "wpt"), len(set(names(roots, "trk")[0]))) == ([["P001"]], len(tracks))
