"""Lists of pairs: a left id, a right id and perhaps a label."""

import re
from dataclasses import dataclass

import pandas as pd

from verl_puer.errors import InputError
from verl_puer.tables.graph import union
from verl_puer.tables.sheet import Sheet, Source, read_sheet
from verl_puer.tables.table import View

LABELS = {"1": 1, "1.0": 1, "yes": 1, "y": 1, "true": 1, "match": 1}
LABELS |= {"0": 0, "0.0": 0, "no": 0, "n": 0, "false": 0, "non-match": 0}
LABEL_NAME = re.compile(r"label|(is[ _]?)?match(ed)?", re.IGNORECASE)


@dataclass(frozen=True)
class PairList:
    """A sheet whose first two columns are ids."""

    sheet: Sheet

    def __post_init__(self) -> None:
        if len(self.sheet.rows[0]) < 2:
            raise InputError(f"{self.sheet.name} has one column. It needs two: the left id, then the right id.")

    def ids(self, side: int) -> set[str]:
        """Return the cells of one id column, header included."""
        return {row[side].strip() for row in self.sheet.rows}

    def locate(self, view: View) -> pd.DataFrame:
        """Return the pairs in their order, as row positions `left` and `right`, indexed by their row in the sheet."""
        left, right = ({id_.strip(): row for row, id_ in enumerate(table.ids)} for table in (view.left, view.right))
        pairs = {at: (row[0].strip(), row[1].strip()) for at, row in enumerate(self.sheet.rows)}
        if self.sheet.unit == "row" or not (pairs[0][0] in left or pairs[0][1] in right):
            del pairs[0]
        if not pairs:
            raise InputError(f"{self.sheet.name} holds no pairs. List one per line: the left id, then the right id.")
        for at, pair in pairs.items():
            for side, id_, rows in zip(("left", "right"), pair, (left, right), strict=True):
                if id_ not in rows:
                    swapped = all(a in right and b in left for a, b in pairs.values())
                    fix = "The two columns look swapped: the left id comes first." if swapped else "Correct or drop it."
                    raise InputError(
                        f"{self.sheet.name}, {self.sheet.place(at)}: the id {id_!r} is not in the {side} table. {fix}"
                    )
        positions = [(left[a], right[b]) for a, b in pairs.values()]
        return pd.DataFrame(positions, columns=["left", "right"], index=list(pairs))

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
    pairs = PairList(read_sheet(source, "gold pairs")).labelled(view)
    return union(pairs[pairs["label"] == 1])
