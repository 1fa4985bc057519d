"""Lists of pairs: a left id, a right id and perhaps a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from verl_puer.errors import InputError
from verl_puer.tables.formulas import unescaped
from verl_puer.tables.graph import SIDES
from verl_puer.tables.grid import Sheet
from verl_puer.tables.header import is_numbered, without_title
from verl_puer.tables.pair_columns import TableNames, describes_a_record, id_columns
from verl_puer.tables.pair_labels import ExtraColumn, label_column, label_of
from verl_puer.tables.shapes import SAMPLE_ROWS, shape
from verl_puer.tables.sheet import Source, read_sheet
from verl_puer.tables.table import View, plain_id


@dataclass(frozen=True)
class PairList:
    """A sheet whose first two columns are the left id and the right id, wherever its source had them."""

    sheet: Sheet
    tables: Sequence[TableNames]
    places: list[int]  # where the source has each column

    @classmethod
    def read(cls, source: Source, name: str, tables: Sequence[TableNames], encoding: str | None = None) -> Self:
        sheet = without_title(read_sheet(source, name, encoding))
        first = sheet.rows[0]
        if len(first) < 2:
            raise InputError(f"{sheet.name} has one column. It needs two: the left id, then the right id.")
        if first[:3] == ["left_id", "right_id", "probability"]:
            sheet = unescaped(sheet)
        if not sheet.headed and len(sheet.rows) > 1 and is_numbered(first):
            sheet = replace(sheet, headed=True).noting(f"took {sheet.quote(0)} for the header that pandas writes")
        named = sheet.headed or not _starts_with_a_pair(sheet)
        ids = id_columns(sheet, tables, named=named)
        places = [*ids, *(at for at in range(len(first)) if at not in ids)]
        rows = [[row[at] for at in places] for row in sheet.rows]
        return cls(replace(sheet, rows=rows), tables, places)

    def ids(self, side: int) -> set[str]:
        """Return the cells of one id column, header included."""
        return {plain_id(row[side]) for row in self.sheet.rows}

    def swapped(self) -> Self:
        rows = [[right, left, *rest] for left, right, *rest in self.sheet.rows]
        left, right, *rest = self.places
        return replace(self, sheet=replace(self.sheet, rows=rows), places=[right, left, *rest])

    def settled(self, view: View) -> Self:
        """Names can mislead. If they put the right id first, but the ids fit only in the file's order, that counts."""
        by_name = self.places[0] > self.places[1]
        return self.swapped() if by_name and not self.fits(view) and self.swapped().fits(view) else self

    def fits(self, view: View) -> bool:
        """Tell whether there are pairs, and every id is in its table."""
        rows = self._rows(view)
        return bool(rows) and all(None not in pair for pair in rows.values())

    def locate(self, view: View) -> pd.DataFrame:
        """Return the pairs in their order, as row positions `left` and `right`, indexed by their row in the sheet."""
        pairs = self._rows(view)
        if not pairs:
            raise InputError(f"{self.sheet.name} holds no pairs. List one per line: the left id, then the right id.")
        for at, pair in pairs.items():
            if None in pair:
                raise self._missing(view, at, pair.index(None))
        return pd.DataFrame(list(pairs.values()), columns=SIDES, index=list(pairs))

    def labelled(self, view: View, *, required: bool = False) -> pd.DataFrame:
        """Return the located pairs with their `label`, which is 1 where the sheet has no label column."""
        pairs = self.locate(view)
        column = label_column(self._extra_columns(pairs), self.sheet.name)
        if column is None and required:
            raise InputError(f"{self.sheet.name} has no labels. Add a third column `label`, with 1 or 0 for each pair.")
        if column is None:
            return pairs.assign(label=1)
        for at, cell in zip(pairs.index, column.cells, strict=True):
            if label_of(cell) is None:
                raise InputError(
                    f"{self.sheet.name}, {self.sheet.place(at)}: the label {cell!r} is unclear, in {column.shown}. "
                    "Write 1 for a match and 0 for a non-match."
                )
        return pairs.assign(label=list(map(label_of, column.cells)))

    def describe(self, pairs: pd.DataFrame) -> str:
        """Say what was taken from which column. `pairs` are those of `locate` or of `labelled`."""
        left, right, *_ = self._names(pairs)
        extra = self._extra_columns(pairs)
        column = label_column(extra, self.sheet.name) if "label" in pairs else None
        parts = [f"{len(pairs):,} pairs, with the left id in {left} and the right id in {right}"]
        if column:
            matches = pairs["label"].sum()
            parts.append(f"by {column.shown}, {matches:,} match and {len(pairs) - matches:,} do not")
        elif "label" in pairs:
            parts.append("all are taken as matches")
        if unused := [other.shown for other in extra if other is not column]:
            parts.append(f"not used: {', '.join(unused)}")
        return "; ".join(parts)

    def _extra_columns(self, pairs: pd.DataFrame) -> list[ExtraColumn]:
        header, shown, columns = self.sheet.rows[0], self._names(pairs), []
        for at in range(2, len(header)):
            of_matches_csv = header[at] == "probability" and "source" in header
            is_data = of_matches_csv or describes_a_record(header[at], self.tables)
            cells = [self.sheet.rows[row][at] for row in pairs.index]
            name = None if 0 in pairs.index or header[at].isdigit() else header[at]
            columns.append(ExtraColumn(name, shown[at], cells, is_data=is_data))
        return columns

    def _names(self, pairs: pd.DataFrame) -> list[str]:
        """Return what a message calls each column."""
        columns, named = zip(self.sheet.rows[0], self.places, strict=True), 0 not in pairs.index
        return [repr(name) if named and name else f"column {place + 1}" for name, place in columns]

    def _rows(self, view: View) -> dict[int, tuple[int | None, int | None]]:
        pairs = {at: (view.left.row_of(row[0]), view.right.row_of(row[1])) for at, row in enumerate(self.sheet.rows)}
        if self.sheet.headed or (pairs[0] == (None, None) and (len(pairs) == 1 or not _starts_with_a_pair(self.sheet))):
            del pairs[0]
        return pairs

    def _missing(self, view: View, at: int, side: int) -> InputError:
        id_, fix = self.sheet.rows[at][side].strip(), "Correct or drop it."
        unpadded = plain_id(id_).lstrip("0")
        if self.swapped().fits(view):
            fix = "The two columns look swapped: the left id comes first."
        elif id_ and (padded := [own for own in view.tables[side].ids if plain_id(own).lstrip("0") == unpadded]):
            fix = f"It has {padded[0]!r}, so leading zeros were lost. Save the ids as text."
        table = "the table" if view.single else f"the {SIDES[side]} table"
        return InputError(f"{self.sheet.name}, {self.sheet.place(at)}: the id {id_!r} is not in {table}. {fix}")


def _starts_with_a_pair(sheet: Sheet) -> bool:
    """Tell whether the first row's first two cells look like those below them."""
    first, *below = sheet.rows[:SAMPLE_ROWS]
    return not below or all(shape(first[at]) in {shape(row[at]) for row in below} for at in (0, 1))
