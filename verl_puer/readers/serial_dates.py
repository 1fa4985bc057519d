"""A spreadsheet keeps a date as a count of days, which shows when the cell loses its format: 35532 is 1997-04-12."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from itertools import product

from verl_puer.data.dataset import Link
from verl_puer.data.dates import read_date
from verl_puer.data.formats import DATES, MIN_SHARE, NUMBERS, detect, values
from verl_puer.data.pairs import Pairs
from verl_puer.data.table import Table

DAY_ZERO = date(1899, 12, 30)
YEARS = range(1000, 2100)
SAMPLE_CELLS, SAMPLE_MATCHES = 2000, 200
# Two numbers hardly ever agree to the day by chance.
MIN_AGREEMENT = 0.3
MIN_DATES = 0.05  # fewer dates among numbers are strays
_SERIAL = re.compile(r"(-?[0-9]{1,5})(?:[.,][0-9]+)?")


def as_dates(cells: list[str]) -> list[str]:
    """Write serial days as dates. A number such as 1987 is a year, unless nearly all cells are serial days."""
    days = [int(found[1]) if (found := _SERIAL.fullmatch(cell)) else None for cell in cells]
    surely_days = sum(day is not None and day not in YEARS for day in days)
    kept = range(0) if surely_days >= MIN_SHARE * sum(map(bool, cells)) else YEARS
    # People write 0 for an unknown date.
    return [
        (DAY_ZERO + timedelta(day)).isoformat() if day and day not in kept else cell
        for cell, day in zip(cells, days, strict=True)
    ]


def as_days(cells: list[str]) -> list[str]:
    """Write dates as serial days, for a column that has them in that form."""
    if (format_ := detect(cells)) not in DATES:
        return cells
    return [
        str((date.fromisoformat(day) - DAY_ZERO).days) if day else cell
        for cell, day in zip(cells, values(cells, format_), strict=True)
    ]


def _mixes_dates_and_days(cells: list[str]) -> bool:
    """Tell whether a column is of dates, some of which have become serial days."""
    sample = list(filter(None, cells[:: 1 + len(cells) // SAMPLE_CELLS]))
    days = sum(bool(_SERIAL.fullmatch(cell)) and len(cell) >= 5 for cell in sample)
    dates = sum(any(read_date(cell)) for cell in sample) if days else 0
    return dates >= MIN_DATES * len(sample) > 0 and days + dates >= MIN_SHARE * len(sample)


def serial_columns(link: Link, matches: Callable[[], Pairs], side: int) -> list[str]:
    """Return one side's columns that mix dates with serial days, or whose days give the other side's dates."""
    found = [name for name, cells in link.tables[side].columns.items() if _mixes_dates_and_days(cells)]
    numeric = [name for name, format_ in link.tables[side].formats.items() if format_ in NUMBERS]
    if link.within_one_table or not numeric or set(DATES).isdisjoint(link.tables[1 - side].formats.values()):
        return found
    table, other = (link.tables[at].take(matches()[:SAMPLE_MATCHES].ends[at].tolist()) for at in (side, 1 - side))
    dated = [values(other.columns[name], format_) for name, format_ in other.formats.items() if format_ in DATES]
    for name, dates in product(numeric, dated):
        agreed = [cell == day for cell, day in zip(as_dates(table.columns[name]), dates, strict=True) if cell and day]
        if agreed and sum(agreed) >= MIN_AGREEMENT * len(agreed):
            found.append(name)
    return list(dict.fromkeys(found))


def with_dates(table: Table, names: list[str]) -> Table:
    """Return the table with these columns' serial days written as dates."""
    if not names:
        return table
    return Table.of(table.name, table.ids, table.columns | {name: as_dates(table.columns[name]) for name in names})
