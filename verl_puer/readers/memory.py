"""Refuses tables that would not fit in memory, before the work on them starts."""

from collections.abc import Sequence

from verl_puer.config.core import TablesConfig
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.features.text import COMPARED_CHARACTERS
from verl_puer.machine import host_memory

# In bytes, fitted to the peaks of the runs in docs/performance.md, and rounded down.
TO_START, PER_ROW, PER_CELL, PER_CHARACTER = 600_000_000, 1400, 250, 20
SAMPLE_ROWS = 10_000


def needed_memory(tables: Sequence[Table]) -> float:
    """Return about how many bytes a compact run on these tables takes at its peak."""
    needed = float(TO_START)
    for table in tables:
        step = len(table) // SAMPLE_ROWS + 1
        compared = sum(
            min(len(cell), COMPARED_CHARACTERS) for cells in table.columns.values() for cell in cells[::step]
        )
        needed += len(table) * (PER_ROW + PER_CELL * len(table.columns)) + PER_CHARACTER * step * compared
    return needed


def check_memory(tables: Sequence[Table], config: TablesConfig) -> None:
    if config.check_memory and (needed := needed_memory(tables)) > (there := host_memory()):
        raise InputError(
            f"These {sum(map(len, tables)):,} rows need about {needed / 1e9:.1f} GB of memory, and this machine has "
            f"{there / 1e9:.1f} GB. Leave out long columns with tables.ignore, or split the rows by a column that "
            "matches always share, such as a country. To try anyway, set tables.check_memory=false."
        )
