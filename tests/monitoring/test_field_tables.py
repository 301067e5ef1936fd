"""Field tables as crews keep them."""

import pytest

from egeria_al import InputError
from scenes import lonlat, scene, taught, write

BED, OPEN = [(110, 20), (120, 50), (130, 80)], [(10, 20), (20, 50)]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    return taught(folder / "p", write(folder / "a.tif", scene()))


def table(tmp_path, headings, rows):
    """Each row begins with its pixel position."""
    lines = [",".join(map(str, (*lonlat(*place), *cells))) for place, *cells in rows]
    (tmp_path / "t.csv").write_text("\n".join([f"lon,lat,{headings}", *lines]))
    return tmp_path / "t.csv"


def found(check):
    assert check.agreeing == check.agreeing_exactly == len(check.points)
    return [point.found for point in check.points]


def test_a_station_with_a_row_for_each_species_is_one_point_and_one_label(tmp_path, project):
    rows = [(place, name, rating) for place in BED for name, rating in (("CEDE", 3), ("EGDE", 1), ("ALGAE", 1))]
    rows += [(place, name, rating) for place in OPEN for name, rating in (("EGDE", 0), ("CEDE", 2))]
    path, values = table(tmp_path, "species,rake rating", rows), "EGDE=egeria,*=water"
    assert found(project.check_field(path, values=values)) == ["egeria"] * 3 + ["water"] * 2
    assert project.import_labels(path, values=values).left_out == {}
    with pytest.raises(InputError, match="lacks: 'CEDE', 'ALGAE'"):
        project.check_field(path, values="EGDE=egeria")


@pytest.mark.parametrize(
    ("heading", "options", "absent"),
    [
        ("Egeria densa", {}, "no egeria"),
        ("EGDE", {"values": "EGDE=egeria"}, "no egeria"),
        ("rake", {"field": "rake", "values": "1=egeria,2=egeria,V=egeria"}, "no egeria"),
        ("rake", {"field": "rake", "values": "0=water,*=egeria"}, "water"),
        ("rake", {"field": "rake", "values": "blank=water,*=egeria"}, "water"),
    ],
)
def test_a_blank_rating_means_absent(tmp_path, lake, heading, options, absent):
    rows = zip(BED + OPEN, ["1", "2", "V", "", ""], "31213", strict=True)
    assert found(lake.check_field(table(tmp_path, f"{heading},Coontail", rows), **options)) == [
        *["egeria"] * 3,
        *[absent] * 2,
    ]


def test_a_blank_is_no_answer_beside_zeros_or_class_codes(tmp_path, lake):
    ratings = table(tmp_path, "egeria", zip(BED + OPEN, ["1", "2", "1", "0", ""], strict=True))
    assert lake.check_field(ratings).left_out == {"without a class": ["line 6"]}
    codes = table(tmp_path, "code", [(BED[0], 2), ((70, 40), 1), (OPEN[0], "")])
    assert found(lake.check_field(codes, field="code", values="codes")) == ["egeria", "land"]


@pytest.mark.parametrize(
    "headings",
    [
        "_spot_longitude,_spot_latitude",
        "GPS Longitude (decimal),GPS Latitude (decimal)",
        "Länge,Breite",
        "easting_32610,northing_32610",
        "X_UTM (EPSG:32610),Y_UTM (EPSG:32610)",
        "coordX,coordY",
    ],
)
def test_coordinates_are_found_under_the_headings_that_forms_give_them(tmp_path, project, headings):
    x, y = (500_060, 4_199_965) if "32610" in headings or "coord" in headings else lonlat(120, 70)
    (tmp_path / "t.csv").write_text(f"leaves long,{headings},class\n3,{x},{y},egeria\n", "utf-8")
    assert found(project.check_field(tmp_path / "t.csv")) == ["egeria"]
    assert project.import_labels(tmp_path / "t.csv").added == {"egeria": 1}


@pytest.mark.parametrize(
    "dates",
    [
        ["6/11/2027", "6/12/2027", "6/13/2027"],
        ["11/06/27 09:30", "12/06/27 10:00", "13/06/27 16:45"],
        ["11 Jun 2027", "June 12th 2027", "13-JUN-27"],
        ["2027-06-12T06:00:00Z", "2027-06-12T16:00:00Z", "2027-06-14T01:10:00Z"],
    ],
)
def test_dates_are_read_as_a_column_and_utc_by_the_local_day(tmp_path, lake, dates):
    path = table(tmp_path, "class,Date sampled", zip(BED, ["egeria"] * 3, dates, strict=True))
    check = lake.check_field(path, first_date="2027-06-12", last_date="2027-06-13")
    assert [point.date for point in check.points] == dates[1:]


def test_of_several_years_the_points_near_the_flight_count(tmp_path, project):
    path = table(
        tmp_path, "class,date", zip(BED, ["egeria"] * 3, ["2026-06-20", "2027-06-20", "2027-11-01"], strict=True)
    )
    with pytest.raises(InputError, match="survey-1 has no date"):
        project.check_field(path)
    project.date_survey("survey-1", "2027-06")
    assert project.check_field(path).left_out == {"of another date": ["line 2", "line 4"]}


def test_boxes_hang_down_from_a_column_called_top(tmp_path, project):
    (tmp_path / "t.csv").write_text("left,top,width,height,class\n500048,4199992,8,8,land\n")
    project.import_labels(tmp_path / "t.csv")
    assert project.labels[-1].tile.window == (96, 16, 16, 16)
