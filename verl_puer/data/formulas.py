"""CSV that is safe to open in a spreadsheet: a cell that would run as a formula starts with an apostrophe."""

import re

SIGNS = "-+=@\uff0b\uff0d\uff1d\uff20"  # that start a formula
# A cell that has apostrophes already gets one more, so that reading can take exactly one away.
_FORMULA = re.compile(rf"'*\s*[{SIGNS}].", re.DOTALL)
_NUMBER = r"[-+] ?[$€£¥₹]? ?[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)? ?[%$€£¥₹]?"
_PHONE = r"\+ ?\(?\d[\d\s()./-]{4,}(?:(?:x|ext\.?) ?\d+)?"
_HARMLESS = re.compile(rf"'*\s*(?:{_NUMBER}|{_PHONE})\s*", re.IGNORECASE)


def escape(cell: str) -> str:
    """Make a formula text, and leave numbers and phone numbers alone.

    >>> [escape(cell) for cell in ("=1+1", "-2+3", "-2.5", "+44 20 7946 0000")]
    ["'=1+1", "'-2+3", '-2.5', '+44 20 7946 0000']
    """
    return f"'{cell}" if _needs_apostrophe(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell


def unescaped(rows: list[list[str]]) -> list[list[str]]:
    """Undo `escape`. A file that still holds a formula was never escaped, so its apostrophes are its own."""
    if not any(cell.startswith("'") for row in rows for cell in row):
        return rows
    if any(_needs_apostrophe(cell) and not cell.startswith("'") for row in rows for cell in row):
        return rows
    return [list(map(unescape, row)) for row in rows]


def _needs_apostrophe(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _HARMLESS.fullmatch(cell)
