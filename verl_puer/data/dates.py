"""Dates, however they are spelled: `2024-03-25`, `25/3/2024` and `March 25, 2024` are one value."""

import re
from datetime import date

# A year of two digits below this is in the 2000s.
PIVOT_YEAR = 40

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_PART = r"([0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(rf"{_PART}\W{{1,2}}{_PART}\W{{1,2}}([0-9]{{1,4}})(?:[ t]0?0:00(?::00(?:\.0+)?)?z?)?", re.IGNORECASE)


def read_date(cell: str) -> tuple[str | None, str | None]:
    """Return a cell's date as YYYY-MM-DD: read with the day first, and read with the month first."""
    if not (found := _DATE.fullmatch(cell)):
        return None, None
    first, second, last = (part.lower() for part in found.groups())
    if first.isdigit() and len(first) == 4:
        return (_iso(first, second, last),) * 2
    # With dots or dashes between them, three short numbers are more likely a version or a code.
    if len(last) == 2 and ("/" in cell or not (first + second).isdigit()):
        last = ("20" if int(last) < PIVOT_YEAR else "19") + last
    day_first, month_first = _iso(last, second, first), _iso(last, first, second)
    return (day_first, month_first) if (first + second).isdigit() else (day_first or month_first,) * 2


def _iso(year: str, month: str, day: str) -> str | None:
    try:
        return date(int(year), _MONTHS.get(month) or int(month), int(day)).isoformat() if len(year) == 4 else None
    except ValueError:
        return None
