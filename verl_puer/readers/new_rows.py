"""Rows that arrive after a run, read the way its own table was."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from verl_puer.config.core import TablesConfig
from verl_puer.data.formats import DATES, NUMBERS, detect, respell
from verl_puer.data.pairs import SIDE_NAMES, Rows
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.features.store import TableFeatures
from verl_puer.inputs import Inputs
from verl_puer.readers.columns import cleaned
from verl_puer.readers.ids import ROW_NUMBER, column_ids
from verl_puer.readers.load import read_table
from verl_puer.readers.serial_dates import as_dates, as_days
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.sources import Source


@dataclass(frozen=True)
class NewRows:
    table: Table  # every given row
    places: Rows  # each row's position in the stored table, or past its end if the row is new
    new: Table  # the new rows alone
    replaced: Rows  # stored rows whose id has come back with other cells

    @classmethod
    def read(cls, sheet: Sheet, stored: TableFeatures, id_column: str, *, same_id_needed: bool) -> Self:
        """A row with a stored row's cells is that row. In a deduplication it needs the id too, or it is a duplicate."""
        table = _like(sheet, stored, id_column)
        given, namesakes = TableFeatures(table), list(map(stored.table.row_of, table.ids))
        columns = [(given.text(name), stored.text(name)) for name in table.columns]
        order = stored.cache.get_or_compute("by fingerprint", lambda: stored.fingerprints().argsort(kind="stable"))
        starts, ends = (
            stored.fingerprints().searchsorted(given.fingerprints(), end, order) for end in ("left", "right")
        )

        def place(row: int) -> int:
            same_words = [] if same_id_needed else order[starts[row] : ends[row]].tolist()
            for other in chain([namesakes[row]], same_words):
                if other is not None and all(own[row] == theirs[other] for own, theirs in columns):
                    return other
            return -1

        places = np.array([place(row) for row in range(len(table))], np.int64)
        fresh = np.flatnonzero(places < 0)
        places[fresh] = len(stored.table) + np.arange(len(fresh))
        numbered = id_column == ROW_NUMBER and ROW_NUMBER not in sheet.header
        replaced = np.array([row for row in namesakes if row is not None and not numbered], np.int64)
        return cls(table, places, table.take(fresh.tolist()), np.setdiff1d(replaced, places))


def read_new_rows(
    left: Source | None, right: Source | None, inputs: Inputs, config: TablesConfig
) -> dict[int, NewRows]:
    """Return the rows that are given for each side."""
    store, one_table = inputs.task.store, inputs.task.link.within_one_table
    sources = {side: source for side, source in enumerate((left, right)) if source is not None}
    if not sources:
        raise InputError("Give the new rows, as --left, --right or both.")
    if one_table and len(sources) > 1:
        raise InputError("This run deduplicated one table. Give its new rows as --left alone.")
    given = {}
    for side, source in enumerate(sources.values()) if one_table else sources.items():
        stored = store.sides[side]
        sheet = read_table(source, f"new {SIDE_NAMES[side]} rows", config.encoding, expected=stored.all_columns)
        given[side] = NewRows.read(sheet, stored, inputs.as_read[stored.table.name].id_column, same_id_needed=one_table)
    return given


def _like(sheet: Sheet, features: TableFeatures, id_column: str) -> Table:
    header, stored = sheet.header, features.table
    by_case = {name.casefold(): name for name in header}

    def find(name: str) -> str:
        if (found := name if name in header else by_case.get(name.casefold())) is None:
            raise InputError(
                f"{sheet.name} has no column {name!r}, which the run's table had. "
                f"Add it, or rename one of these: {', '.join(header)}."
            )
        return found

    if id_column == ROW_NUMBER and ROW_NUMBER not in header:
        first = features.cache.get_or_compute("first number", lambda: min(map(int, stored.ids)))
        ids = [str(first + row) for row in range(len(sheet.rows) - 1)]
    else:
        ids = column_ids(sheet, find(id_column))
    columns = {}
    for name in stored.columns:
        at, usual = header.index(find(name)), stored.formats[name]
        cells = cleaned([row[at] for row in sheet.rows[1:]])
        cells = as_dates(cells) if usual in DATES else as_days(cells) if usual in NUMBERS else cells
        columns[name] = respell(cells, detect(cells, usual), usual)
    return replace(stored, name=f"new {stored.name}", ids=ids, columns=columns)
