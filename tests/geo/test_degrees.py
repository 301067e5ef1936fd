import pytest

from egeria_al import EgeriaError
from egeria_al.geo.degrees import LATITUDE, LONGITUDE, parse_degrees
from egeria_al.geo.readers import read_records

NORTH, WEST = 38 + 2 / 60 + 13.5 / 3600, -(121 + 38.5 / 60)


@pytest.mark.parametrize(
    "text",
    [
        "38°02'13.5\"N",
        "38° 02' 13.5'' N",
        "38\N{MASCULINE ORDINAL INDICATOR}02\N{PRIME}13,5\N{DOUBLE PRIME}N",
        "38\N{RING ABOVE}02\N{RIGHT SINGLE QUOTATION MARK}13.5\N{RIGHT DOUBLE QUOTATION MARK}",
        "38 02 13.5 N",
        "38\N{NO-BREAK SPACE}2\N{NO-BREAK SPACE}13.5 north",
        "N38 02.225",
        "n 38°02,225'",
        "38:02:13.5",
        "38-02-13.5N",
        "38d02m13.5s",
        "38 deg 2' 13.50\" N",
        "3802.225N",
        "+38.03708333333°",
        "38,03708333333 N",
    ],
)
def test_spellings_of_one_latitude(text):
    assert parse_degrees(text, LATITUDE) == pytest.approx(NORTH, abs=1e-10)


@pytest.mark.parametrize(
    "text", ["121°38.5'W", "W121 38 30", "-121 38.5", "\N{MINUS SIGN}121°38'30\"", "-121°38.5'W", "12138.5W"]
)
def test_spellings_of_one_longitude(text):
    assert parse_degrees(text, LONGITUDE) == pytest.approx(WEST, abs=1e-10)


def test_the_sign_of_an_angle_under_one_degree_and_the_letter_s():
    assert parse_degrees("-0°30'", LATITUDE) == parse_degrees("0 30 00 s", LATITUDE) == -0.5
    assert parse_degrees("0d30m00sS", LATITUDE) == parse_degrees("0d30mS", LATITUDE) == -0.5


@pytest.mark.parametrize("text", ["38°75'N", "38.5°30'", "-38 N", "N38 S", "38 W", "91N", "38.02.13", "38 O", "N", ""])
def test_what_is_no_latitude(text):
    assert parse_degrees(text, LATITUDE) is None


def position(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    lon, lat = read_records(tmp_path / "a.csv", [["class"]], "").positions()
    return lon[0], lat[0]


@pytest.mark.parametrize(
    "text",
    [
        "class,lat,lon\nweed,38°02'13.5\"N,121°38'30\"W",
        "class;Lat (N);Long (W)\nweed;38 02,225;121 38,5",
        "class,Latitude (N/S),Longitude (E/W)\nweed,38 02.225,238 21.5",
        "class,lat,NS,lon,EW\nweed,3802.225,N,12138.5,W",
        "class,lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec\nweed,38,2,13.5,-121,38,30",
        "class,lat deg,lat min,lon deg,lon min,lon dir\nweed,38,2.225,121,38.5,W",
        "class,decimalLatitude,decimalLongitude\nweed,38.0370833333,-121.6416666667",
        "class,Position\nweed,N38 02.225 W121 38.5",
        "class;Coordinates\nweed;121°38'30\"W, 38°02'13.5\"N",
        'class,Lat/Long\nweed,"38.0370833333, -121.6416666667"',
    ],
)
def test_ways_of_spreading_a_position_over_columns(tmp_path, text):
    assert position(tmp_path, text) == pytest.approx((WEST, NORTH), abs=1e-9)


def test_three_decimals_of_a_degree_are_not_thousands(tmp_path):
    assert position(tmp_path, "class;lat;lon;depth\nweed;38,037;-121,642;2.5") == (-121.642, 38.037)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("class,lat,lon\nweed,121 38.5 W,38 02.2 N", "line 2, column 'lon'.*not a longitude"),
        ("class,lat,lon\nweed,38 72.2 N,121 38.5 W", "line 2, column 'lat'.*not a latitude"),
        ("class;position\nweed;38.04, 21.64", "not a clear position"),
    ],
)
def test_doubtful_positions_are_refused(tmp_path, text, words):
    with pytest.raises(EgeriaError, match=words):
        position(tmp_path, text)
