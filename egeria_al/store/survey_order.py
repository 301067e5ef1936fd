"""Dating surveys, and keeping them in order. The order is stored, and changes only where the dates leave no doubt."""

from collections.abc import Iterable, Sequence

from egeria_al.core.dates import FILES, GIVEN, NAME, SAVED, Date, Dating, find_date
from egeria_al.core.errors import ArgumentError, UnclearOrderError
from egeria_al.core.names import name_key
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import Workspace


def date_of(name: str, given: Date | None, records: Iterable[ImageRecord]) -> Dating | None:
    """Return a survey's date: the user's, or else that in its name, or else that of its files.

    Files that agree with the name complete it, so that "june" gets a year and "03.04.2027" has one reading.
    """
    if given:
        return Dating((given,), GIVEN)
    named, filed = find_date(name), _date_of_files(records)
    if not named:
        return filed
    if filed and filed.source == FILES:
        agrees = all(any(map(date.fits, named)) for date in filed.dates)
        keeps_all = all(ours or not theirs for ours, theirs in zip(filed.dates[0], named[0], strict=True))
        if agrees and keeps_all and filed.dates != named:
            return filed
    return Dating(named, NAME)


def _date_of_files(records: Iterable[ImageRecord]) -> Dating | None:
    """Return the first and the last date of some images. When they were saved counts only if nothing else is known."""
    datings = [record.dating for record in records if record.dating]
    for source in (FILES, SAVED):
        dates = [date for dating in datings if dating.source == source for date in dating.dates]
        if dates := sorted([date for date in dates if date.year] or dates, key=lambda d: [part or 0 for part in d]):
            return Dating(tuple(dict.fromkeys([dates[0], dates[-1]])), source)
    return None


def survey_date(workspace: Workspace, survey: str) -> Dating | None:
    """Return the date of one of the project's surveys, or None if it has none."""
    return date_of(survey, workspace.catalog.now.given_dates.get(survey), workspace.records(survey))


def order_with(workspace: Workspace, new: str, dating: Dating | None) -> list[str]:
    """Return the order of the surveys with a new one, which comes last unless its date is certainly earlier.

    Raise `UnclearOrderError` if the dates suggest another place but do not settle it.
    """
    surveys = list(workspace.catalog.now.surveys)
    if dating is None:
        return [*surveys, new]
    dates = {name: found for name in surveys if (found := survey_date(workspace, name))}
    place = next((surveys.index(name) for name, other in dates.items() if dating.is_before(other)), len(surveys))
    for name, other in dates.items():
        # People begin to put the year in a name when a new year has begun, as in "september" and "2028-june".
        is_new_year = dating.source == NAME and dating.dates[0].year and not other.dates[0].year
        index = surveys.index(name)
        if (dating.may_be_before(other) and not is_new_year) if index < place else other.is_before(dating):
            before, after = ([*surveys[:at], new, *surveys[at:]] for at in (index, max(index + 1, place)))
            raise UnclearOrderError(
                f"It is not clear whether {new} ({describe_date(dating)}) was flown before {name} "
                f"({describe_date(other)}), and the wrong order would turn a gain into a loss. Nothing was added. "
                f"If it was, add it with `order={before!r}`. If not, add it with `order={after!r}`.",
                new,
            )
    return [*surveys[:place], new, *surveys[place:]]


def describe_date(dating: Dating) -> str:
    """Return a date as text, with a remark if it is only the day on which the files were saved."""
    return f"saved {dating}" if dating.source == SAVED else str(dating)


def reorder(workspace: Workspace) -> None:
    """Put the surveys in the order of their dates, where these are certain. The others keep their places."""
    surveys = workspace.catalog.now.surveys
    dates = {name: found for name in surveys if (found := survey_date(workspace, name))}
    pairs = [(first, then) for first in dates for then in dates if dates[first].is_before(dates[then])]
    waiting = [name for name in surveys if any(name in pair for pair in pairs)]
    order = list(surveys)
    for place in [surveys.index(name) for name in waiting]:
        free = (name for name in waiting if not any((other, name) in pairs for other in waiting))
        order[place] = next(free, waiting[0])
        waiting.remove(order[place])
    workspace.catalog.set_order(order)


def nearest_surveys(workspace: Workspace, survey: str, order: Sequence[str], dating: Dating | None) -> list[str]:
    """Return the other surveys, the nearest in date first. Unless all have a year, nearness in `order` counts."""
    others = [name for name in workspace.catalog.now.surveys if name != survey]
    datings = [dating, *(survey_date(workspace, name) for name in others)]
    dates = [found.dates[0] for found in datings if found]
    days = [365 * year + 30 * (month or 6) + (day or 15) for year, month, day in dates if year]
    gaps = [abs(day - days[0]) for day in days[1:]] if len(days) == len(datings) else [0] * len(others)
    steps = [order.index(name) - order.index(survey) for name in others]
    return [name for *_, name in sorted(zip(gaps, map(abs, steps), steps, others, strict=True))]


def checked_order(surveys: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return `surveys` in the order of `names`. Raise unless each survey is named exactly once."""
    stored = {name_key(survey): survey for survey in surveys}
    order = [stored.get(name_key(name), name) for name in names]
    if sorted(order) != sorted(surveys):
        raise ArgumentError(f"An order needs each survey once, the oldest first. They are: {', '.join(surveys)}.")
    return order
