"""Finds the rows of a table that sum up its records or end it, and are no records themselves."""

import re
from math import fsum, isclose

from verl_puer.data.formats import NUMBERS, detect, values
from verl_puer.readers.columns import cleaned
from verl_puer.readers.shapes import ColumnShape, column_shapes, has_digit, is_number
from verl_puer.readers.sheet import Sheet

MIN_RECORDS = 3
MAX_FOOTER_ROWS = 5
_TOTAL = re.compile(
    r"(?:\b(?:grand |sub-?)?(?:total[se]?|sum|summe|gesamt\w*|zwischensumme"
    r"|totaal|summa|razem|celkem|toplam|итого|всего)\b|[合总總小][计計]|합계)\W*",
    re.IGNORECASE,
)
_REMARK = re.compile(r"[(*\[].*|\w+: .*|.*\d+ (rows?|records?)\b.*", re.IGNORECASE)


def without_totals(sheet: Sheet) -> Sheet:
    """Drop lines of totals anywhere, and notes below the last record. The sheet's first row is its header."""
    rows = sheet.rows
    if len(rows) <= 1 + MIN_RECORDS or len(rows[0]) < 2:
        return sheet
    first_footer = max(len(rows) - MAX_FOOTER_ROWS, 1 + MIN_RECORDS)
    # A subtotal among the sampled rows would make the blanks of the others look usual.
    columns = column_shapes([row for row in rows[1:first_footer][:1000] if not _is_called_total(row)], len(rows[0]))
    end = len(rows)
    for at in range(len(rows) - 1, first_footer - 1, -1):
        if not (_is_note(rows[at], columns) or _is_total(rows[at], columns) or _adds_up(rows[: at + 1], columns)):
            break
        end = at
    subtotals = [at for at in range(1, end) if "" in rows[at] and _is_total(rows[at], columns)]
    return sheet.without([*subtotals, *range(end, len(rows))], "totals or a footer")


def _is_called_total(row: list[str]) -> bool:
    return bool(_TOTAL.search(next(filter(None, row), "")))


def _is_total(row: list[str], columns: list[ColumnShape]) -> bool:
    """A company may be called Total too, and a film Total Recall, but their names do not stand where an id should."""
    if not _is_called_total(row):
        return False
    column, label = next((column, cell) for column, cell in zip(columns, row, strict=True) if cell)
    if column.lacks_digits(label):
        return _has_one_label(row) or bool(_TOTAL.fullmatch(label.strip()))
    return bool(_TOTAL.fullmatch(label.strip())) and _has_one_label(row) and _stands_out(row, columns)


def _adds_up(rows: list[list[str]], columns: list[ColumnShape]) -> bool:
    """Tell whether the last row holds the sum of a column, whatever it is called."""
    *records, last = rows[1:]
    if not (_has_one_label(last) and (_stands_out(last, columns) or _is_called_total(last))):
        return False
    for at in (at for at, cell in enumerate(last) if is_number(cell)):
        cells = cleaned([row[at] for row in (*records, last)])
        if (format_ := detect(cells)) in NUMBERS:
            *parts, total = (float(value or 0) for value in values(cells, format_))
            if sum(map(bool, parts)) >= MIN_RECORDS and total and isclose(fsum(parts), total, rel_tol=1e-4):
                return True
    return False


def _is_note(row: list[str], columns: list[ColumnShape]) -> bool:
    """Tell whether a row is only a remark, such as "(40 rows)", or any words where the records have an id."""
    first, *rest = cleaned(row)
    if any(rest) or columns[0].fits(first):
        return False
    if columns[0].numeric:
        return " " in first or not has_digit(first)
    return bool(_REMARK.fullmatch(first)) and _stands_out(row, columns)


def _has_one_label(row: list[str]) -> bool:
    return sum(bool(cell) and not is_number(cell) for cell in cleaned(row)) <= 1


def _stands_out(row: list[str], columns: list[ColumnShape]) -> bool:
    """Tell whether a row has a word among numbers, or a blank where every record has a value."""
    cells = zip(columns, cleaned(row), strict=True)
    return any(column.lacks_digits(cell) if cell else column.always_filled for column, cell in cells)
