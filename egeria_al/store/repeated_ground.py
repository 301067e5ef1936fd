"""Refusing imagery that comes without a survey's name and is another flight over ground that the survey has."""

from collections.abc import Iterator, Sequence

import numpy as np

from egeria_al.core.dates import SAVED, Dating
from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Array, Window
from egeria_al.geo.georeference import Footprints, is_named
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_image
from egeria_al.store.catalog import ImageRecord

REPEATED_SHARE = 0.75  # without dates, an image that shares more of its ground than this may be of another flight
DATED_SHARE = 0.25  # the same for an image of another date; a flight's second day overlaps its first by less
CHAINED_SHARE = 0.5  # the frames of one flight overlap each other by more than this
SAME_VALUES = 0.9  # two files are cut from one mosaic if this share of their common pixels is equal
POINTS = np.reshape(np.meshgrid(*[np.linspace(0.05, 0.95, 10)] * 2), (2, -1))  # tested in each image
SAMPLE_SIDE = 64


class _Coverage:
    """The ground that some images cover."""

    def __init__(self, records: Sequence[ImageRecord]) -> None:
        self.records = records
        self._footprints = Footprints((record.image.georeference, record.image.bounds) for record in records)

    def over(self, record: ImageRecord) -> Iterator[tuple[ImageRecord, Array]]:
        """Yield the other images near an image, each with a mask of the `POINTS` of that image which it covers."""
        image = record.image
        for index in self._footprints.near(image.georeference.enclosing_sphere(image.bounds)):
            if (other := self.records[index]) is not record:
                yield other, _covers(other.image, image)

    def share_of(self, record: ImageRecord) -> float:
        """Return the share of an image that the other images cover."""
        return float(np.mean(np.any([mask for _, mask in self.over(record)], axis=0)))


def may_join(new: Sequence[ImageRecord], old: Sequence[ImageRecord], survey: str, dating: Dating | None) -> bool:
    """Tell whether `new` images may join a survey that has the `old` ones, since they do not repeat its ground.

    Raise `InputError` if they are another flight: they show its ground or their own on another date, or repeat most of
    its images. `dating` is the survey's date, which stands for that of old images that have none.
    """
    new, old = ([record for record in records if is_named(record.image.georeference)] for records in (new, old))
    earlier, own = _Coverage(old), _Coverage(new)
    if len({record.dating for record in new}) > 1:
        for record in new:
            for other, mask in own.over(record):
                if mask.mean() > DATED_SHARE and _is_same_date(record.dating, other.dating) is False:
                    raise InputError(
                        f"{record.image.path}: is dated {record.dating}, and {other.image.path.name} shows the same "
                        f"ground on {other.dating}. Give each flight by itself, with its own `survey=NAME`. "
                        "If they are one flight, give them all with one `survey=NAME`."
                    )
    shares = [earlier.share_of(record) for record in new] if old else []
    for record, share in zip(new, shares, strict=False):
        if share == 0:
            continue
        other, mask = max(earlier.over(record), key=lambda found: found[1].sum())
        is_same_date = _is_same_date(record.dating, other.dating or dating)
        share = max(share, float(_covers(record.image, other.image).mean()))
        if is_same_date or share <= (REPEATED_SHARE if is_same_date is None else DATED_SHARE):
            continue
        is_next_frame = np.mean(shares) <= REPEATED_SHARE and own.share_of(record) > CHAINED_SHARE
        if is_same_date is False or not (is_next_frame or _is_same_mosaic(record, other, mask)):
            if is_same_date is None and np.mean([own.share_of(each) > DATED_SHARE for each in old]) < REPEATED_SHARE:
                return False
            when = "" if is_same_date is None else f", and has another date ({record.dating})"
            raise InputError(
                f"{record.image.path}: covers ground that {survey} has already{when}. Nothing was added. If it is "
                f"another flight, give it a survey of its own with `survey=NAME`. If not, give `survey={survey!r}`."
            )
    return True


def _covers(image: Image, other: Image) -> Array:
    """Tell which of the `POINTS` of `other` lie inside `image`."""
    x, y = image.georeference.from_grid(other.georeference, *(POINTS * [[other.width], [other.height]]))
    return np.asarray((x >= 0) & (x < image.width) & (y >= 0) & (y < image.height))


def _is_same_date(one: Dating | None, other: Dating | None) -> bool | None:
    """Tell whether two images were taken on the same day. Return None if their dates do not show it."""
    if one is None or other is None or SAVED in (one.source, other.source):
        return None
    if not any(ours.fits(theirs) for ours in one.dates for theirs in other.dates):
        return False
    return True if all(map(all, (*one.dates, *other.dates))) else None


def _is_same_mosaic(record: ImageRecord, other: ImageRecord, shared: Array) -> bool:
    """Tell whether two images have the same pixels where they overlap. `shared` marks the `POINTS` that lie there."""
    image = record.image
    corner = other.image.georeference.as_filed.offset_of(image.georeference, image.bounds)
    if corner is None or not other.image.path.is_file():
        return False
    x, y = (POINTS[:, shared].mean(axis=1) * [image.width, image.height]).astype(int).tolist()
    whole = Window(*corner, image.width, image.height)
    part = Window(x + corner[0], y + corner[1], 0, 0).grown(SAMPLE_SIDE).clipped(whole).clipped(other.image.bounds)
    with open_image(image) as ours, open_image(other.image) as theirs:
        (pixels, valid), (others, also_valid) = ours.read(part.relative_to(whole)), theirs.read(part)
    is_equal = (pixels[0] == others[0])[valid & also_valid]
    return bool(is_equal.size and is_equal.mean() > SAME_VALUES)
