"""Rows that arrive after a run, read the way its own table was."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verl_puer.errors import InputError
from verl_puer.readers.columns import cleaned
from verl_puer.data.formats import DATES, NUMBERS, detect, respell
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.ids import ROW_NUMBER, column_ids
from verl_puer.readers.serial_dates import as_dates, as_days
from verl_puer.data.table import Table
from verl_puer.features.text import fingerprints, texts


@dataclass(frozen=True)
class NewRows:
    table: Table
    places: NDArray[np.int64]  # each row's position in the stored table, or past its end if the row is new
    new: Table  # the new rows alone
    replaced: NDArray[np.int64]  # stored rows whose id has come back with other cells

    @classmethod
    def read(cls, sheet: Sheet, stored: Table, id_column: str, *, single: bool) -> Self:
        """A row with a stored row's cells is that row. In one table it needs the id too, or it is a duplicate."""
        table = _like(sheet, stored, id_column)
        numbered = id_column == ROW_NUMBER and ROW_NUMBER not in sheet.header
        namesakes = [stored.row_of(id_) for id_ in table.ids]
        columns = [(texts(table, (name,)), texts(stored, (name,))) for name in stored.columns]
        order = stored.remember("by fingerprint", lambda: fingerprints(stored).argsort(kind="stable"))
        starts, ends = (fingerprints(stored).searchsorted(fingerprints(table), end, order) for end in ("left", "right"))

        def place(row: int) -> int:
            twins = [] if single else order[starts[row] : ends[row]].tolist()
            for other in chain([namesakes[row]], twins):
                if other is not None and all(own[row] == theirs[other] for own, theirs in columns):
                    return other
            return -1

        places = np.array([place(row) for row in range(len(table))], np.int64)
        fresh = np.flatnonzero(places < 0)
        places[fresh] = len(stored) + np.arange(len(fresh))
        replaced = np.array([row for row in namesakes if row is not None and not numbered], np.int64)
        new = table if len(fresh) == len(table) else table.take(fresh.tolist())
        return cls(table, places, new, np.setdiff1d(replaced, places))


def _like(sheet: Sheet, stored: Table, id_column: str) -> Table:
    header = sheet.header
    by_case = {name.casefold(): name for name in header}

    def find(name: str) -> str:
        if (found := name if name in header else by_case.get(name.casefold())) is None:
            raise InputError(
                f"{sheet.name} has no column {name!r}, which the run's table had. "
                f"Add it, or rename one of these: {', '.join(header)}."
            )
        return found

    if id_column == ROW_NUMBER and ROW_NUMBER not in header:
        first = stored.remember("first number", lambda: min(map(int, stored.ids)))
        ids = [str(first + row) for row in range(len(sheet.rows) - 1)]
    else:
        ids = column_ids(sheet, find(id_column))
    columns = {}
    for name in stored.columns:
        at, usual = header.index(find(name)), stored.format(name)
        cells = cleaned([row[at] for row in sheet.rows[1:]])
        cells = as_dates(cells) if usual in DATES else as_days(cells) if usual in NUMBERS else cells
        columns[name] = respell(cells, detect(cells, usual), usual)
    return stored.like(ids, columns)
