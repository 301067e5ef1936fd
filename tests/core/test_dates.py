"""Dates in names, and dates that the user gives."""

from datetime import date, datetime

import pytest

from egeria_al import ArgumentError
from egeria_al.core.dates import checked_date, find_date, find_day


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("marsh_09_15_2027", ["2027-09-15"]),
        ("15.09.2027", ["2027-09-15"]),
        ("2027-9-5", ["2027-09-05"]),
        ("28Jun2027", ["2027-06-28"]),
        ("June 14th, 2027", ["2027-06-14"]),
        ("15092027", ["2027-09-15"]),
        ("LC08_L2SP_044034_20270614_20270620", ["2027-06-14"]),
        ("2027:06:14 10:00:00", ["2027-06-14"]),
        ("03.04.2027", ["2027-04-03", "2027-03-04"]),
        ("15.09.27", ["2027-09-15", "2015-09-27"]),
        ("LakeJune2027", ["2027-06"]),
        ("site3-june-2027", ["2027-06"]),
        ("2027-sept", ["2027-09"]),
        ("2020-21", ["2020"]),
        ("september", ["September"]),
        *((text, []) for text in ("survey-1", "marsh", "DJI_0042", "flight 12", "")),
    ],
)
def test_the_date_in_a_name(text, expected):
    assert list(map(str, find_date(text))) == expected


@pytest.mark.parametrize(
    ("stem", "expected"), [("lake_2024_8", "2024"), ("june-2", "June"), ("a_2024_08_02", "2024-08-02")]
)
def test_the_numbers_of_bands_and_tiles_are_no_part_of_a_files_date(stem, expected):
    assert list(map(str, find_date(stem, is_file_name=True))) == [expected]


def test_a_day_must_be_complete_and_have_one_reading():
    assert [find_day(text) for text in ("15/06/2027", "03/04/2027", "2027-06")] == [date(2027, 6, 15), None, None]


@pytest.mark.parametrize("given", ["2027-06-14", "14 June 2027", "20270614", date(2027, 6, 14), datetime(2027, 6, 14)])
def test_a_given_date(given):
    assert checked_date(given) == (2027, 6, 14)


@pytest.mark.parametrize("given", ["03/04/2027", "2027-02-30", "2027-13", "june", "soon", "spring 2027"])
def test_a_given_date_that_is_unclear_is_refused(given):
    with pytest.raises(ArgumentError, match="Write it as 2027-06-30"):
        checked_date(given)
