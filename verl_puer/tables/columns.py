"""Which columns and cells of a sheet are evidence."""

from verl_puer.config.core import TablesConfig

# What databases, spreadsheets and data frames write for a missing value.
PLACEHOLDERS = {"N/A", "n/a", "NA", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "None", "\\N", "-"}
PLACEHOLDERS |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# In fewer rows than this, a column may be constant or count up by chance.
MIN_ROWS = 3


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
    counts_up = any(all(cell == str(row) for row, cell in enumerate(cells, first)) for first in (0, 1))
    return "row numbers" if counts_up else None
