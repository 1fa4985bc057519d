"""Columns of dates, however they are spelled: `2024-03-25`, `25/3/2024` and `March 25, 2024` are one value."""

import pandas as pd

from verl_puer.tables.table import Table

MIN_DATE_SHARE = 0.8
SAMPLE = 50
_CLEAR = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MIDNIGHT = r"[ T]0?0:00(?::00)?$"


def date_cells(table: Table, column: str) -> list[str | None] | None:
    """Return each cell's date as YYYY-MM-DD (None where it is not one), or None if the column is not dates."""

    def parse() -> list[str | None] | None:
        cells = table.fields[column].astype(str)
        filled = cells[cells != ""]
        if not filled.head(SAMPLE).str.fullmatch(rf"(?:\w{{1,9}}\W{{1,2}}){{2}}\d{{1,4}}(?:{_MIDNIGHT})?").any():
            return None
        cells = cells.str.replace(_MIDNIGHT, "", regex=True).str.replace(r"\W+", " ", regex=True)
        day_first, month_first, *readings = (
            pd.to_datetime(cells, format=form, errors="coerce") for form in ("%d %m %Y", "%m %d %Y", *_CLEAR)
        )
        # The whole column settles the order of day and month. If it cannot, those cells are compared as text.
        if day_first.count() != month_first.count():
            readings.append(max(day_first, month_first, key=pd.Series.count))
        dates = pd.concat(readings).dropna().groupby(level=0).first().dt.strftime("%Y-%m-%d").to_dict()
        return [dates.get(row) for row in cells.index] if len(dates) >= MIN_DATE_SHARE * len(filled) else None

    return table.remember(("date cells", column), parse)
