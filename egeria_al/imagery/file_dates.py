"""Reading the date of a flight from an image's tags or its file name."""

from pathlib import Path

from egeria_al.core.dates import FILES, SAVED, Dating, find_date
from egeria_al.imagery.file_names import dates_in_name
from egeria_al.imagery.reader import open_raster

TAKEN_TAGS = (
    *("ACQUISITIONDATETIME", "ACQUISITION_DATE", "ACQUISITIONDATE", "DATE_ACQUIRED", "SENSING_TIME"),
    *("PRODUCT_START_TIME", "NC_GLOBAL#TIME_COVERAGE_START", "EXIF_DATETIMEORIGINAL", "FLIGHT_DATE", "DATE"),
)
SAVED_TAGS = ("TIFFTAG_DATETIME", "EXIF_DATETIME")


def read_date(path: Path) -> Dating | None:
    """Return when an image was taken, by its tags or its name; or else when it was saved; or None.

    A date needs a month, because a year alone cannot be told from the number of a frame such as DJI_2019.
    """
    with open_raster(path) as dataset:
        domains = (dataset.tags(ns=domain) for domain in ("IMAGERY", "EXIF", None))
        tags = {name.upper(): text for domain in domains for name, text in domain.items()}
    found = [
        *(Dating(find_date(tags[name]), FILES) for name in TAKEN_TAGS if name in tags),
        Dating(dates_in_name(path), FILES),
        *(Dating(find_date(tags[name]), SAVED) for name in SAVED_TAGS if name in tags),
    ]
    return next((dating for dating in found if dating.dates and dating.dates[0].month), None)
