"""Finds a table's header. It may stand below a title, take several rows, or be missing."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Self

from verl_puer.errors import InputError
from verl_puer.readers.columns import cleaned
from verl_puer.readers.shapes import SAMPLE_ROWS, column_shapes, has_digit, is_plain_name
from verl_puer.readers.sheet import Sheet, check_size, filled

MAX_HEADER_ROWS = 8
# Fewer records than this say too little about their columns.
MIN_RECORDS = 3
_YEAR = re.compile(r"(19|20)[0-9]{2}")


@dataclass(frozen=True)
class _Evidence:
    """How many of a row's cells speak for a record, and how many for a header, judged by the rows below it."""

    values: int  # they look like their column's values
    words_among_numbers: int
    usual_names: int
    has_ids: bool  # the rows below start with an id or a number, and this one does not

    @classmethod
    def of(cls, rows: list[list[str]], at: int) -> Self:
        below = [row for row in rows[at + 1 : at + 1 + SAMPLE_ROWS] if row != rows[at]]
        columns = column_shapes(below, len(rows[at]))
        cells = [(column, cell) for column, cell in zip(columns, cleaned(rows[at]), strict=True) if cell]
        return cls(
            sum(column.fits(cell) for column, cell in cells),
            len({cell for column, cell in cells if column.lacks_digits(cell)}),
            sum(column.is_named_by(cell) for column, cell in cells),
            columns[0].numeric and not has_digit(rows[at][0]),
        )

    @property
    def names(self) -> int:
        return max(self.words_among_numbers, self.usual_names)

    @property
    def is_record(self) -> bool:
        # A record may have "unknown" for a date.
        return not self.usual_names and self.values > 2 * self.words_among_numbers


def with_header(sheet: Sheet, line: int | None = None, expected: Collection[str] = ()) -> Sheet:
    """Return the sheet with the names of its columns as its first row, and only records below.

    `line` is where the user says that the header is, or 0 for nowhere. A row with the `expected` names is the header.
    """
    if sheet.headed:
        return sheet
    check_size(sheet.name, max(map(filled, sheet.rows[:SAMPLE_ROWS])), 1)
    if line == 0:
        return _with_numbered_columns(sheet)
    if line is not None and line not in sheet.numbers:
        raise InputError(f"{sheet.name} has nothing on {sheet.unit} {line}, which is set as its header.")
    start = _first_wide_row(sheet.rows) if line is None else sheet.numbers.index(line)
    if line is not None or (expected and set(expected) <= set(map(str.strip, sheet.rows[start]))):
        return _with_names_in(sheet, start, start)
    evidence = _Evidence.of(sheet.rows, start)
    if evidence.is_record and not (is_numbered(sheet.rows[start]) or _lists_years(sheet.rows[start])):
        return _above_record(sheet, start)
    end = _last_header_row(sheet.rows, start)
    if end == start and evidence.values >= evidence.names and len(sheet.rows) > start + MIN_RECORDS:
        sheet = sheet.noting(f"took {sheet.quote(start)} for the header, although it could be a record")
    return _with_names_in(sheet, start, end)


def without_title(sheet: Sheet) -> Sheet:
    return sheet if sheet.headed else sheet.without(range(_first_wide_row(sheet.rows)), "a title").squared()


def _first_wide_row(rows: list[list[str]]) -> int:
    """A title fills one cell, or under half of the table's width. pandas leaves only the name of its index blank."""
    sample = rows[:SAMPLE_ROWS]
    widest = max(map(filled, sample))
    needed = max(min(2, widest), (widest + 1) // 2)
    return next(at for at, row in enumerate(sample) if filled(row) >= needed or _has_blank_index(row, widest))


def _has_blank_index(row: list[str], width: int) -> bool:
    return len(row) == width and not row[0].strip() and filled(row) == width - 1


def is_numbered(row: list[str]) -> bool:
    """pandas numbers the columns that have no names."""
    names = row if row[0] else row[1:]
    return len(names) > 1 and names == [str(at) for at in range(len(names))]


def _lists_years(row: list[str]) -> bool:
    years = [int(cell) for cell in row if _YEAR.fullmatch(cell.strip())]
    return len(years) > 2 and all(abs(later - earlier) == 1 for earlier, later in pairwise(years))


def _above_record(sheet: Sheet, record: int) -> Sheet:
    """What looked like a title above this record may be records with few cells, or a header with few names."""
    while record and _Evidence.of(sheet.rows, record - 1).is_record:
        record -= 1
    if record and filled(sheet.rows[record - 1]) > 1 and len(sheet.rows[record - 1]) >= len(sheet.rows[record]):
        return _with_names_in(sheet, record - 1, record - 1)
    sheet = _with_numbered_columns(sheet.without(range(record), "a title"))
    return sheet.noting(f"has no header, so {sheet.quote(1)} is a record and the columns are numbered")


def _last_header_row(rows: list[list[str]], start: int) -> int:
    last, widest = start, max(map(filled, rows[:SAMPLE_ROWS]))
    for at in range(start + 1, min(start + MAX_HEADER_ROWS, len(rows) - MIN_RECORDS)):
        if _continues_the_header(rows, at):
            last = at
        elif max(map(filled, rows[start : at + 1])) == widest:
            # Only narrow rows, such as "Exported on, 3 May", can stand above the header.
            break
    return last


def _continues_the_header(rows: list[list[str]], at: int) -> bool:
    """A record may have words for numbers too, so it takes more than that."""
    evidence, row = _Evidence.of(rows, at), rows[at]
    if evidence.values:
        return False
    if sum(map(is_plain_name, row)) > 1:
        return True
    # Merged cells leave gaps in the row above.
    fills_a_gap = any(
        cell.strip() and not above.strip() for cell, above in zip_longest(row, rows[at - 1], fillvalue="")
    )
    # A row of units has no id, and one of descriptions has words in every column.
    is_units_or_descriptions = evidence.has_ids and (not row[0].strip() or filled(row) == len(row) > 2)
    return evidence.words_among_numbers > 0 and (fills_a_gap or is_units_or_descriptions)


def _with_names_in(sheet: Sheet, start: int, end: int) -> Sheet:
    """Of several rows, the first gives the names if it has them all. Otherwise each column takes its lowest."""
    width = max(map(len, sheet.rows[start : end + 1]))
    upper = [(row + [""] * width)[:width] for row in sheet.rows[start : end + 1]]
    complete = len(set(upper[0])) == filled(upper[0]) == width
    lowest = [next(filter(str.strip, reversed(cells)), "") for cells in zip(*upper, strict=True)]
    if end > start:
        sheet = sheet.noting(f"took {sheet.place(start)} to {sheet.quote(end)} for the header")
    sheet = sheet.without(range(start), "a title")
    below = end - start + 1
    rows = [upper[0] if complete else lowest, *sheet.rows[below:]]
    sheet = replace(sheet, rows=rows, numbers=sheet.numbers[below - 1 :]).squared()
    # Files that were joined end to end, and printed pages, repeat their header.
    repeats = [at for at, row in enumerate(sheet.rows) if at and row in upper and width > 1]
    return sheet.without(repeats, "a repeat of the header")


def _with_numbered_columns(sheet: Sheet) -> Sheet:
    [(width, _)] = Counter(map(len, sheet.rows[:SAMPLE_ROWS])).most_common(1)
    names = [f"column {number}" for number in range(1, width + 1)]
    return replace(sheet, rows=[names, *sheet.rows], numbers=[sheet.numbers[0] - 1, *sheet.numbers]).squared()
