"""A table's cells as they were read, and the Table that is compared."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from verl_puer.data.formats import DATES, NUMBERS, TEXT, detect, respell, values
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.features.store import TableFeatures
from verl_puer.inputs import ID, TABLE, AsRead, Layout
from verl_puer.readers.columns import cleaned
from verl_puer.readers.fields import joined_cells
from verl_puer.readers.serial_dates import as_dates, as_days
from verl_puer.readers.sheet import Sheet

# A code keeps its leading zeros and its sixteenth digit.
_CODE = re.compile(r"^\W*0\d|\d{16}")
_TIME = re.compile(r"[ T](?=\d\d?:\d\d)")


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
        for column in (column for column in layout.fields if column in cells):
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
        def conformed(cells: list[str], own: str) -> list[str]:
            cells = as_dates(cells) if usual in DATES else as_days(cells) if usual in NUMBERS else cells
            return respell(cells, detect(cells, usual if own == TEXT else own), usual)

        return _by_table(read, field, conformed)

    columns = {field: column(field, usual) for field, usual in formats.items()}
    sources = read.cells[TABLE].tolist() if read.layouts else []
    return Table(name, read.cells[read.id_column].tolist(), columns, dict(formats), sources)


def plain_cells(read: AsRead, column: str) -> list[str]:
    """Return a column with "" for no value, with dates as YYYY-MM-DD, and with each number in one spelling."""
    return _by_table(read, column, _plain)


def plain_times(read: AsRead, column: str) -> list[str]:
    """The same for dates that may have a time of day after them."""

    def plain(cells: list[str], own: str) -> list[str]:
        parts = [_TIME.split(cell, maxsplit=1) for cell in cells]
        days = _plain([day for day, *_ in parts], own)
        return [" ".join([day, *time]) for day, (_, *time) in zip(days, parts, strict=True)]

    return _by_table(read, column, plain)


def _plain(cells: list[str], usual: str) -> list[str]:
    format_ = detect(cells, usual)
    return [
        cell if value is None or (format_ in NUMBERS and _CODE.search(cell)) else value
        for cell, value in zip(cells, values(cells, format_), strict=True)
    ]


def in_content_order(table: Table, read: AsRead) -> tuple[TableFeatures, AsRead]:
    """Order the rows by their content, so that neither ids nor the file's order can reach a model."""
    features = TableFeatures(table)
    order = features.fingerprints().argsort(kind="stable")
    return features.reordered(order), replace(read, cells=read.cells.iloc[order])


def _by_table(read: AsRead, column: str, rewrite: Callable[[list[str], str], list[str]]) -> list[str]:
    """Rewrite a column's cleaned cells a table at a time, given the format that the table's had at first."""
    cells = np.array(cleaned(read.cells[column].tolist()), object)
    formats = {layout.name: layout.formats.get(column, TEXT) for layout in read.layouts}
    for name, rows in read.cells.groupby(TABLE).indices.items() if read.layouts else [("", slice(None))]:
        cells[rows] = rewrite(cells[rows].tolist(), formats.get(name, TEXT))
    return cells.tolist()
