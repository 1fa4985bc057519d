"""A table's cells as they were read, and the Table that is compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from verl_puer.data.formats import DATES, NUMBERS, detect, respell, values
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.features.store import TableFeatures
from verl_puer.inputs import ID, TABLE, AsRead, Layout
from verl_puer.readers.columns import cleaned
from verl_puer.readers.fields import joined_cells
from verl_puer.readers.serial_dates import as_dates, as_days
from verl_puer.readers.sheet import Sheet


def cells_of(sheet: Sheet, id_column: str, ids: list[str]) -> pd.DataFrame:
    """Return a sheet's records, with a column for its ids if they are row numbers."""
    cells = pd.DataFrame(sheet.rows[1:], columns=sheet.header, dtype=object)
    if id_column not in cells:
        cells.insert(0, id_column, ids)
    return cells


def named_like(sheet: Sheet, needed: Sequence[str], optional: Sequence[str]) -> Sheet:
    """Give a sheet's columns the names that the run's table had, where they differ only in case."""
    header = sheet.header
    absent = {name.casefold(): name for name in (*needed, *optional) if name not in header}
    renamed = [name if name in needed else absent.pop(name.casefold(), name) for name in header]
    if missing := [name for name in needed if name not in renamed]:
        raise InputError(
            f"{sheet.name} has no column {missing[0]!r}, which the run's table had. "
            f"Add it, or rename one of these: {', '.join(header)}."
        )
    names = dict(zip(header, renamed, strict=True))
    return replace(
        sheet, rows=[renamed, *sheet.rows[1:]], integers=tuple(names.get(name, name) for name in sheet.integers)
    )


def stacked(layouts: Sequence[Layout], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return the tables' rows one after another: each one's table, its id, and its fields."""

    def in_fields(layout: Layout, cells: pd.DataFrame) -> pd.DataFrame:
        columns: dict[str, list[list[str]]] = {}
        for column in filter(layout.fields.__contains__, cells):
            columns.setdefault(layout.fields[column], []).append(cells[column].tolist())
        fields = {
            field: parts[0] if len(parts) == 1 else joined_cells(list(map(cleaned, parts)), len(cells))
            for field, parts in columns.items()
        }
        return pd.DataFrame({TABLE: layout.name, ID: cells[layout.id_column].tolist(), **fields}, dtype=object)

    return pd.concat(map(in_fields, layouts, tables), ignore_index=True).fillna("")


def as_table(name: str, read: AsRead, formats: Mapping[str, str]) -> Table:
    """Return the columns that have `formats`, with their numbers and dates rewritten in those."""

    def column(field: str, usual: str) -> list[str]:
        def conformed(cells: list[str]) -> list[str]:
            cells = as_dates(cells) if usual in DATES else as_days(cells) if usual in NUMBERS else cells
            return respell(cells, detect(cells, usual), usual)

        return _by_table(read, field, conformed)

    columns = {field: column(field, usual) for field, usual in formats.items()}
    sources = read.cells[TABLE].tolist() if read.layouts else []
    return Table(name, read.cells[read.id_column].tolist(), columns, dict(formats), sources)


def plain_cells(read: AsRead, column: str) -> list[str]:
    """Return a column with "" for no value, and with dates as YYYY-MM-DD."""

    def plain(cells: list[str]) -> list[str]:
        if (format_ := detect(cells)) not in DATES:
            return cells
        return [value or cell for cell, value in zip(cells, values(cells, format_), strict=True)]

    return _by_table(read, column, plain)


def in_content_order(table: Table, read: AsRead) -> tuple[Table, AsRead]:
    """Order the rows by their content, so that neither ids nor the file's order can reach a model."""
    order = TableFeatures(table).fingerprints().argsort(kind="stable")
    return table.take(order.tolist()), replace(read, cells=read.cells.iloc[order])


def _by_table(read: AsRead, column: str, rewrite: Callable[[list[str]], list[str]]) -> list[str]:
    """Rewrite a column's cleaned cells a table at a time, since each has its own way to write numbers and dates."""
    cells = np.array(cleaned(read.cells[column].tolist()), object)
    for rows in read.cells.groupby(TABLE).indices.values() if read.layouts else [slice(None)]:
        cells[rows] = rewrite(cells[rows].tolist())
    return cells.tolist()
