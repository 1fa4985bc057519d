"""A spreadsheet keeps a date as a count of days, which shows when the cell loses its format: 35532 is 1997-04-12."""

import re
from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import pandas as pd

from verl_puer.tables.dates import read_date
from verl_puer.tables.formats import DATES, MIN_SHARE, NUMBERS, detect, values
from verl_puer.tables.graph import SIDES
from verl_puer.tables.table import Table, View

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


def mixes_dates_and_days(cells: list[str]) -> bool:
    """Tell whether a column is of dates, some of which have become serial days."""
    sample = list(filter(None, cells[:: 1 + len(cells) // SAMPLE_CELLS]))
    days = sum(bool(_SERIAL.fullmatch(cell)) and len(cell) >= 5 for cell in sample)
    dates = sum(any(read_date(cell)) for cell in sample) if days else 0
    return dates >= MIN_DATES * len(sample) > 0 and days + dates >= MIN_SHARE * len(sample)


def serial_columns(view: View, matches: pd.DataFrame, side: int) -> list[str]:
    """Return the columns of numbers on one side that, as serial days, give the other side's dates in the matches."""
    table, other = view.tables[side], view.tables[1 - side]
    own_rows, other_rows = (matches[SIDES[at]].head(SAMPLE_MATCHES).tolist() for at in (side, 1 - side))
    dated = [other.values(name) for name in other.columns if other.format(name) in DATES]
    numeric = [name for name in table.columns if table.format(name) in NUMBERS]
    found = []
    for name, dates in product(numeric, dated):
        own = as_dates([table.columns[name][row] for row in own_rows])
        agreed = [cell == dates[row] for cell, row in zip(own, other_rows, strict=True) if cell and dates[row]]
        if agreed and sum(agreed) >= MIN_AGREEMENT * len(agreed):
            found.append(name)
    return list(dict.fromkeys(found))


def with_dates(table: Table, names: list[str]) -> Table:
    """Return the table with these columns' serial days written as dates."""
    if not names:
        return table
    fields = pd.DataFrame(table.columns | {name: as_dates(table.columns[name]) for name in names}, dtype=object)
    return replace(table, fields=fields, formats={})
