"""Columns of numbers, however they are spelled: `1299.5`, `$1,299.50` and `1.299,50 €` are one value."""

import re
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from verl_puer.tables.table import Table

MIN_NUMERIC_SHARE = 0.8
_DECORATION = "[$€£¥₹\\s\u00a0\u202f'\u2019]"


def plain_number(number: str) -> str:
    """Drop the zeros that do not change a decimal number."""
    whole, _, fraction = number.partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")


def number_cells(table: Table, column: str) -> list[str | None] | None:
    """Return each cell's number in one spelling (None where it is not one), or None if the column is not numbers."""

    def parse() -> list[str | None] | None:
        cells = table.fields[column].astype(str).str.replace(_DECORATION, "", regex=True)
        # The whole column settles which mark is the decimal one. If it cannot, the point is.
        readings = [(cells.str.fullmatch(_pattern(*marks)), marks) for marks in ((".", ","), (",", "."))]
        valid, (point, group) = max(readings, key=lambda reading: reading[0].sum())
        if not valid.any() or valid.sum() < MIN_NUMERIC_SHARE * (cells != "").sum():
            return None
        cells = cells.str.replace(group, "", regex=False).str.replace(point, ".", regex=False)
        return [
            "-" * cell.startswith("-") + plain_number(f"{Decimal(cell.lstrip('-')):f}") if is_number else None
            for cell, is_number in zip(cells.tolist(), valid.tolist(), strict=True)
        ]

    return table.remember(("number cells", column), parse)


def number_values(table: Table, column: str) -> NDArray[np.float64] | None:
    """Return a column of numbers as floats, with NaN for a blank."""
    cells = number_cells(table, column)
    return None if cells is None else table.remember(("values", column), lambda: np.array(cells, float))


def relative_difference(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.abs(left - right) / np.maximum(np.maximum(np.abs(left), np.abs(right)), 1e-12)


def _pattern(point: str, group: str) -> str:
    point, group = re.escape(point), re.escape(group)
    whole = rf"[0-9]{{1,30}}|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}}){{1,9}}"
    # An exponent needs its sign, since 12E5 is more likely a code.
    return rf"-?(?:{whole})(?:{point}[0-9]+)?(?:[eE][-+][0-9]{{1,2}})?"
