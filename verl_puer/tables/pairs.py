"""Lists of pairs: a left id, a right id and perhaps a label."""

import re
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from verl_puer.errors import InputError
from verl_puer.tables.graph import SIDES, union
from verl_puer.tables.grid import Sheet
from verl_puer.tables.sheet import Source, read_sheet
from verl_puer.tables.table import View

LABELS = {"1": 1, "1.0": 1, "yes": 1, "y": 1, "true": 1, "match": 1}
LABELS |= {"0": 0, "0.0": 0, "no": 0, "n": 0, "false": 0, "non-match": 0}
LABEL_NAME = re.compile(r"label|(is[ _]?)?match(ed)?", re.IGNORECASE)


@dataclass(frozen=True)
class PairList:
    """A sheet whose first two columns are ids."""

    sheet: Sheet

    @classmethod
    def read(cls, source: Source, name: str) -> Self:
        sheet = read_sheet(source, name)
        header, *rows = sheet.rows
        if len(header) < 2:
            raise InputError(f"{sheet.name} has one column. It needs two: the left id, then the right id.")
        labels_first = LABEL_NAME.fullmatch(header[0].strip()) and all(row[0].strip().lower() in LABELS for row in rows)
        if labels_first and len(header) > 2:
            sheet = replace(sheet, rows=[row[1:] + row[:1] for row in sheet.rows])
        return cls(sheet)

    def ids(self, side: int) -> set[str]:
        """Return the cells of one id column, header included."""
        return {row[side].strip() for row in self.sheet.rows}

    def locate(self, view: View) -> pd.DataFrame:
        """Return the pairs in their order, as row positions `left` and `right`, indexed by their row in the sheet."""
        pairs = {at: (view.left.row_of(row[0]), view.right.row_of(row[1])) for at, row in enumerate(self.sheet.rows)}
        if self.sheet.headed or pairs[0] == (None, None):
            del pairs[0]
        if not pairs:
            raise InputError(f"{self.sheet.name} holds no pairs. List one per line: the left id, then the right id.")
        for at, pair in pairs.items():
            if None in pair:
                raise self._missing(view, at, pair.index(None), list(pairs))
        return pd.DataFrame(list(pairs.values()), columns=SIDES, index=list(pairs))

    def _missing(self, view: View, at: int, side: int, data_rows: list[int]) -> InputError:
        rows, fix = self.sheet.rows, "Correct or drop it."
        id_ = rows[at][side].strip()
        if all(None not in (view.right.row_of(rows[row][0]), view.left.row_of(rows[row][1])) for row in data_rows):
            fix = "The two columns look swapped: the left id comes first."
        elif id_ and (padded := [own for own in view.tables[side].ids if own.lstrip("0") == id_.lstrip("0")]):
            fix = f"It has {padded[0]!r}, so leading zeros were lost. Save the ids as text."
        table = "the table" if view.single else f"the {SIDES[side]} table"
        return InputError(f"{self.sheet.name}, {self.sheet.place(at)}: the id {id_!r} is not in {table}. {fix}")

    def labelled(self, view: View, *, required: bool = False) -> pd.DataFrame:
        """Return the located pairs with their `label`, which is 1 where the sheet has no label column."""
        pairs = self.locate(view)
        column = self._label_column(list(pairs.index))
        if required and column is None:
            raise InputError(f"{self.sheet.name} has no labels. Add a third column `label`, with 1 or 0 for each pair.")
        return pairs.assign(label=1 if column is None else [self._label(at, column) for at in pairs.index])

    def _label_column(self, data_rows: list[int]) -> int | None:
        rows = self.sheet.rows
        extra = range(2, len(rows[0]))
        named = [column for column in extra if LABEL_NAME.fullmatch(rows[0][column].strip())]
        binary = [column for column in extra if all(rows[at][column].strip().lower() in LABELS for at in data_rows)]
        return next(iter(named + binary), None)

    def _label(self, at: int, column: int) -> int:
        cell = self.sheet.rows[at][column].strip()
        if cell.lower() not in LABELS:
            raise InputError(
                f"{self.sheet.name}, {self.sheet.place(at)}: the label {cell!r} is unclear. "
                "Write 1 for a match and 0 for a non-match."
            )
        return LABELS[cell.lower()]


def read_gold(source: Source, view: View) -> pd.DataFrame:
    """Return each true match of a gold list once, as row positions."""
    pairs = PairList.read(source, "gold pairs").labelled(view)
    return view.once(union(pairs[pairs["label"] == 1]))
