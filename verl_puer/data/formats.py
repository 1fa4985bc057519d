"""What a column holds, and how it is spelled. The whole column settles what one cell cannot, such as `1,299`."""

from collections import Counter
from collections.abc import Callable, Sequence

from verl_puer.data.dates import read_date
from verl_puer.data.numbers import read_number

TEXT = "text"
POINT, COMMA = NUMBERS = "decimal point", "decimal comma"
DAY_FIRST, MONTH_FIRST, ANY_DATE = DATES = "day first", "month first", "date"
MIN_SHARE = 0.8

Reader = Callable[[str], tuple[str | None, str | None]]


def detect(cells: Sequence[str], usual: str = TEXT) -> str:
    """Return a column's format. Where its cells fit both ways of reading them, `usual` decides."""
    filled = Counter(filter(None, cells))
    kinds: list[tuple[Reader, tuple[str, ...], str]] = [(read_date, DATES, ANY_DATE), (read_number, NUMBERS, POINT)]
    for read, formats, undecided in kinds:
        spare, lead, torn = (1 - MIN_SHARE) * filled.total() + 1e-9, 0, 0
        for cell, count in filled.items():
            first, second = read(cell)
            spare -= count * (first is second is None)
            lead += count * ((first is not None) - (second is not None))
            torn += count * (first != second)
            if spare < 0:
                break
        found = formats[lead < 0] if lead else usual if usual in formats else undecided
        # The order of day and month is never guessed, so such cells count as unread.
        if filled and spare - torn * (found == ANY_DATE) >= 0:
            return found
    return TEXT


def values(cells: Sequence[str], format_: str) -> list[str | None]:
    """Return each cell's number or date in one spelling, or None where it holds neither."""
    if format_ == TEXT:
        return [None] * len(cells)
    read = read_number if format_ in NUMBERS else read_date

    def value(cell: str) -> str | None:
        first, second = read(cell)
        if format_ == ANY_DATE and first and second and first != second:
            return None
        return (second or first) if format_ in (COMMA, MONTH_FIRST) else (first or second)

    distinct = {cell: value(cell) for cell in set(cells)}
    return [distinct[cell] for cell in cells]


def respell(cells: Sequence[str], own: str, wanted: str) -> list[str]:
    """Rewrite cells of the format `own`, so that they keep their values in a column of the format `wanted`."""
    if own == wanted or not any(own in kind and wanted in kind for kind in (NUMBERS, DATES)):
        return list(cells)
    point = "," if wanted == COMMA else "."
    return [value.replace(".", point) if value else cell for cell, value in zip(cells, values(cells, own), strict=True)]
