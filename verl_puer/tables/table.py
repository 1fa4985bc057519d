"""A table of text records, and the two tables of a run."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

Record = dict[str, str]


@dataclass(frozen=True, eq=False)
class Table:
    """Records addressed by row position. Ids are kept apart from the fields, since they are never evidence."""

    ids: list[str]
    fields: pd.DataFrame  # every cell is text, and a blank is ""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Each column's cells, by name."""
        return {name: self.fields[name].tolist() for name in self.fields.columns}

    def record(self, row: int) -> Record:
        """Return the filled fields of one row."""
        return {name: cells[row] for name, cells in self.columns.items() if cells[row]}


@dataclass(frozen=True, eq=False)
class View:
    """Both tables, as read or with one version of the Enricher's added columns."""

    left: Table
    right: Table
