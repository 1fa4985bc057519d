"""Rows that arrive after a run, read the way its own table was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from verl_puer.config.core import TablesConfig
from verl_puer.data.pairs import SIDE_NAMES, Rows
from verl_puer.data.table import Table
from verl_puer.errors import InputError
from verl_puer.features.store import TableFeatures
from verl_puer.inputs import AsRead, Inputs, Layout, distinct_names
from verl_puer.readers.cells import as_table
from verl_puer.readers.ids import ROW_NUMBER, is_numbered
from verl_puer.readers.load import read_table
from verl_puer.readers.rereading import read_like
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.sources import Source, stem_of


@dataclass(frozen=True)
class NewRows:
    table: Table  # every given row
    as_read: AsRead
    places: Rows  # each row's position in the stored table, or past its end if the row is new
    new: Table  # the new rows alone
    replaced: Rows  # stored rows whose id has come back with other cells

    @classmethod
    def read(cls, sheet: Sheet, stored: TableFeatures, own: AsRead, *, same_id_needed: bool) -> Self:
        """A row with a stored row's cells is that row. In a deduplication it needs the id too, or it is a duplicate."""
        read = read_like([sheet], stored.table, own)
        table = as_table(f"new {stored.table.name}", read, stored.table.formats)
        given, namesakes = TableFeatures(table), list(map(stored.table.row_of, table.keys))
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
        numbered = is_numbered(own) and ROW_NUMBER not in sheet.header
        replaced = np.array([row for row in namesakes if row is not None and not numbered], np.int64)
        return cls(table, read, places, table.take(fresh.tolist()), np.setdiff1d(replaced, places))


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
        own = inputs.as_read[stored.table.name]
        columns = [column for layout in own.layouts for column in layout.fields] or stored.all_columns
        sheet = read_table(source, f"new {SIDE_NAMES[side]} rows", config.encoding, expected=columns)
        if own.layouts:
            own = replace(own, layouts=[_layout_of(sheet, stem_of(source), own.layouts)])
        given[side] = NewRows.read(sheet, stored, own, same_id_needed=one_table)
    return given


def _layout_of(sheet: Sheet, stem: str, layouts: Sequence[Layout]) -> Layout:
    """New rows of `resolve` are of the table that their file is named for, or else of a new one with like columns."""
    header = {name.casefold() for name in sheet.header}
    nearest = min(layouts, key=lambda layout: len({name.casefold() for name in layout.fields} ^ header))
    name = distinct_names([*(layout.name for layout in layouts), "new"])[-1]
    return next((layout for layout in layouts if layout.name == stem), replace(nearest, name=name))
