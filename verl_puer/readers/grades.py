"""A file of a judge's grades: a left id, a right id, and a grade from 0 to 9."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.config.core import TablesConfig
from verl_puer.data.pairs import TOP_GRADE
from verl_puer.data.table import Table, key_of, plain_id
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs
from verl_puer.readers.load import read_pair_list
from verl_puer.readers.pair_list import PairList
from verl_puer.readers.sources import Source


def read_recorded_grades(source: Source, inputs: Inputs, config: TablesConfig) -> pd.Series:
    """Return the grades by the keys of both rows. A blank is no answer, and a repeated pair gets its mean."""
    link, listed = inputs.task.link, read_pair_list(source, "grades", inputs, config)
    sheet, column = listed.sheet, _grade_column(listed)
    rows = pd.DataFrame(sheet.rows[listed.first_pair :], columns=range(len(sheet.rows[0])), dtype=object)
    cells = rows[column].str.strip()
    grades = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if len(unclear := np.flatnonzero((cells != "") & ~grades.between(0, TOP_GRADE))):
        place = sheet.place(listed.first_pair + int(unclear[0]))
        raise InputError(
            f"{sheet.name}, {place}: {cells.iloc[unclear[0]]!r} is no grade. "
            "Write a number from 0 (surely different) to 9 (surely the same), or leave it blank."
        )
    if set(grades.dropna()) == {0, 1}:
        raise InputError(f"{sheet.name} holds only 0 and 1, as labels do. As a grade, write 9 for a match.")
    keys = [_keys(table, rows[side].tolist()) for side, table in enumerate(link.tables)]
    grades.index = pd.MultiIndex.from_arrays(keys)
    if link.within_one_table:
        grades = pd.concat([grades, grades.swaplevel()])
    return grades.dropna().groupby(level=[0, 1]).mean().astype(float)


def check_some_fit(source: Source, inputs: Inputs, config: TablesConfig) -> None:
    """A file may name rows that are gone or yet to come. But it must not be one of other tables, or swapped."""
    link, listed = inputs.task.link, read_pair_list(source, "grades", inputs, config)
    if not listed.fits(link) and (listed.swapped().fits(link) or not listed.fits(link, how_many=any)):
        listed.locate(link)


def key_as_listed(table: Table) -> NDArray[Any]:
    """Return each row's key, as the grades are indexed by it."""
    ids = list(map(plain_id, table.ids))
    return np.array(list(map(key_of, table.sources, ids)) if table.sources else ids, object)


def _keys(table: Table, ids: list[str]) -> list[str]:
    own = key_as_listed(table)
    return [plain_id(id_) if (row := table.row_of(id_)) is None else own[row] for id_ in ids]


def _grade_column(listed: PairList) -> int:
    header = [name.strip().lower() for name in listed.sheet.rows[0]]
    if listed.sheet.headed and "grade" in header[2:]:
        return header.index("grade", 2)
    if len(header) != 3:
        raise InputError(
            f"{listed.sheet.name} needs three columns: the left id, the right id, and a grade from 0 to 9. "
            "Among more columns, call that one `grade`."
        )
    return 2
