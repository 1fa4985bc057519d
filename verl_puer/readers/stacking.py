"""Reads the tables of `resolve` as one, in which every row remembers its table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from verl_puer.config.core import TablesConfig
from verl_puer.data.dataset import Link
from verl_puer.data.formats import DATES, NUMBERS, POINT, TEXT, detect
from verl_puer.data.table import Table
from verl_puer.errors import ConfigError, InputError
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import ID, TABLE, AsRead, Inputs, Layout, distinct_names
from verl_puer.readers.cells import as_table, cells_of, in_content_order, stacked
from verl_puer.readers.columns import cleaned, why_ignored
from verl_puer.readers.fields import shared_fields
from verl_puer.readers.ids import ROW_NUMBER, id_column_holding, row_ids
from verl_puer.readers.load import check_names, labelled_task, notes_on, read_table
from verl_puer.readers.memory import check_memory
from verl_puer.readers.pair_columns import TableNames
from verl_puer.readers.pair_list import PairList
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.sources import Source, stem_of

Sources = Sequence[Source] | Mapping[str, Source]


def by_name(tables: Sources, names: Sequence[str] = ()) -> dict[str, Source]:
    """Name each table as given, or else by its file's stem, or else by its place."""
    if isinstance(tables, Mapping):
        tables, names = list(tables.values()), list(map(str, tables))
    if not isinstance(tables, list | tuple) or not tables:
        raise InputError("Give the tables as a list, or as a dict by name.")
    if names and len(names) != len(tables):
        raise InputError(f"There are {len(tables)} tables and {len(names)} names. Give --name once for each, in order.")
    names = names or [stem_of(table).replace(":", "_") or f"table{at}" for at, table in enumerate(tables, 1)]
    for at, name in enumerate(names):
        if name in names[:at]:
            raise InputError(f"Two tables are called {name!r}. Give --name once for each table, in order.")
        if ":" in name or not name or name != name.strip():
            raise InputError(f"A table cannot be called {name!r}. Choose a name with no colon and no outer spaces.")
    return dict(zip(names, tables, strict=True))


def load_stacked(sources: Mapping[str, Source], known: Source | None, config: TablesConfig) -> Inputs:
    """Read and check the inputs of `resolve`."""
    sheets = {
        name: read_table(one, f"table {name}", config.encoding, config.left_header) for name, one in sources.items()
    }
    check_names(list(sheets.values()), config)
    names = TableNames("", [], tuple(sheets))
    listed = None if known is None else PairList.read(known, "known pairs", [names, names], config.encoding)

    id_columns = _id_columns(sheets, listed, config)
    cells = {
        name: cells_of(sheet, id_columns[name], row_ids(sheet, id_columns[name])) for name, sheet in sheets.items()
    }
    layouts = _layouts(cells, id_columns, config)
    together = stacked(layouts, list(cells.values()))
    layouts = [replace(layout, formats=_formats(together, layout)) for layout in layouts]
    ignored = _ignored(together, layouts, config)
    compared = [field for field in together.columns.drop([TABLE, ID]) if field not in ignored]
    if not compared:
        raise InputError("The tables have nothing to compare beside their ids. Add a column that tells rows apart.")
    integer_ids = all(sheets[name].holds_integers(id_columns[name]) for name in sheets)
    read = AsRead("", ID, ignored, together, layouts, integer_ids)
    formats = {field: _shared_format(layouts, field) for field in compared}
    check_memory([table := as_table("left", read, formats)], config)
    features, read = in_content_order(table, read)

    table = features.table
    link = Link(table, table)
    listed = listed and listed.settled(link)
    task = labelled_task(FeatureStore(link, [features]), listed, config.check_known, None)
    notes = notes_on({f"table {name}": sheet for name, sheet in sheets.items()}, listed, link)
    return Inputs([table], {table.name: read}, [task], notes)


def _id_columns(sheets: dict[str, Sheet], listed: PairList | None, config: TablesConfig) -> dict[str, str]:
    if config.left_id or config.right_id or config.right_header is not None:
        raise ConfigError("These tables have no left and right. Name their id columns with tables.ids=NAME,NAME.")
    if not config.ids:
        keys = listed.ids(0) | listed.ids(1) if listed else set()
        return {
            name: id_column_holding(sheet, {key.removeprefix(f"{name}:") for key in keys})
            for name, sheet in sheets.items()
        }
    if len(config.ids) not in (1, len(sheets)):
        raise ConfigError(f"tables.ids needs one column for all tables, or one for each of the {len(sheets)}.")
    chosen = dict(zip(sheets, config.ids * len(sheets), strict=False))
    for name, sheet in sheets.items():
        if chosen[name] not in (*sheet.header, ROW_NUMBER):
            raise InputError(f"{sheet.name} has no column {chosen[name]!r}. It has: {', '.join(sheet.header)}.")
    return chosen


def _layouts(cells: dict[str, pd.DataFrame], id_columns: dict[str, str], config: TablesConfig) -> list[Layout]:
    columns, tables = {name: own.columns.drop(id_columns[name]) for name, own in cells.items()}, []
    for name, own in cells.items():
        compared = {column: cleaned(own[column].tolist()) for column in columns[name] if column not in config.ignore}
        if not compared:
            raise InputError(f"The table {name} has nothing to compare beside its ids. Add a column, or leave it out.")
        tables.append(Table.of(name, [""] * len(own), compared))
    # An ignored column is a field of its own, so that it takes no other column with it.
    found = [
        {column: shared.get(column, column) for column in own}
        for own, shared in zip(columns.values(), shared_fields(tables, config.align), strict=True)
    ]
    fields = list(dict.fromkeys(field for own in found for field in own.values()))
    safe = dict(zip(fields, distinct_names([TABLE, ID, *fields])[2:], strict=True))
    return [
        Layout(name, id_columns[name], {column: safe[field] for column, field in own.items()})
        for name, own in zip(cells, found, strict=True)
    ]


def _ignored(together: pd.DataFrame, layouts: list[Layout], config: TablesConfig) -> dict[str, str]:
    """A column that is constant in one table may still tell the tables' rows apart, so whole fields are judged."""
    ignored = {}
    for field in together.columns.drop([TABLE, ID]):
        columns = [column for layout in layouts for column, own in layout.fields.items() if own == field]
        name = next((column for column in columns if column in (*config.ignore, *config.keep)), field)
        by_table = {why_ignored(name, cleaned(own.tolist()), config) for _, own in together.groupby(TABLE)[field]}
        why = "row numbers" if by_table - {"empty"} == {"row numbers"} else None
        if why := why or why_ignored(name, cleaned(together[field].tolist()), config):
            ignored[field] = why
    return ignored


def _formats(together: pd.DataFrame, layout: Layout) -> dict[str, str]:
    rows = together[together[TABLE] == layout.name]
    return {field: detect(cells) for field in layout.fields.values() if any(cells := cleaned(rows[field].tolist()))}


def _shared_format(layouts: list[Layout], field: str) -> str:
    """A field is of dates if any table's are, since the others may hold serial days."""
    formats = [layout.formats[field] for layout in layouts if field in layout.formats]
    dates = [format_ for format_ in formats if format_ in DATES]
    return dates[0] if dates else POINT if all(format_ in NUMBERS for format_ in formats) else TEXT
