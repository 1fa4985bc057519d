"""Which columns and cells of a sheet are evidence."""

import re

from verl_puer.config.core import TablesConfig

# What databases, spreadsheets and data frames write for a missing value.
PLACEHOLDERS = {"N/A", "n/a", "NA", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "None", "\\N", "-"}
PLACEHOLDERS |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# In fewer rows than this, a column may be constant or count up by chance.
MIN_ROWS = 3

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")


def name_words(name: str) -> list[str]:
    """Split `leftId`, `left_id` and `Left ID` alike."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def counts_up(cells: list[str]) -> bool:
    """Tell whether a column numbers its rows, from 0 or from 1."""
    numbered = (all(cell == str(row) for row, cell in enumerate(cells, first)) for first in (0, 1))
    return len(cells) >= MIN_ROWS and any(numbered)


def cleaned(cells: list[str]) -> list[str]:
    """Strip each cell, and blank those that stand for no value."""
    return ["" if cell in PLACEHOLDERS else cell for cell in map(str.strip, cells)]


def why_ignored(name: str, cells: list[str], config: TablesConfig) -> str | None:
    """Return why a column is no evidence, or None if it is compared."""
    if name in config.ignore:
        return "tables.ignore"
    if not any(cells):
        return "empty"
    if name in config.keep or len(cells) < MIN_ROWS:
        return None
    if len(set(cells)) == 1:
        return "constant"
    return "row numbers" if counts_up(cells) else None
