"""Lists of pairs: a left id, a right id and perhaps a label."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDE_NAMES, Labels, Origin, Pairs
from verl_puer.data.table import plain_id
from verl_puer.errors import InputError
from verl_puer.readers.header import is_numbered, without_title
from verl_puer.readers.pair_columns import TableNames, describes_a_record, id_columns, with_keys
from verl_puer.readers.pair_labels import ExtraColumn, label_column, label_of
from verl_puer.readers.shapes import SAMPLE_ROWS, shape
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.sources import Source, read_sheet


@dataclass(frozen=True)
class PairList:
    """A sheet whose first two columns are the left id and the right id, wherever its source had them."""

    sheet: Sheet
    tables: Sequence[TableNames]
    places: list[int]  # where the source has each column

    @property
    def first_pair(self) -> int:
        """The row that the pairs start on. It is sure once the list is `settled`."""
        return int(self.sheet.headed)

    @classmethod
    def read(cls, source: Source, name: str, tables: Sequence[TableNames], encoding: str | None = None) -> Self:
        sheet = without_title(read_sheet(source, name, encoding))
        sheet = with_keys(sheet, tables[0].sources) if tables[0].sources else sheet
        first = sheet.rows[0]
        if len(first) < 2:
            raise InputError(f"{sheet.name} has one column. It needs two: the left id, then the right id.")
        if first[:3] == ["left_id", "right_id", "probability"]:
            sheet = sheet.unescaped()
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

    def settled(self, link: Link) -> Self:
        """Settle by the tables' ids whether the first row is a header, and which id is the left one."""
        pairs = self._with_header_settled(link)
        # Names can mislead. If they put the right id first, but the ids fit only in the file's order, that counts.
        if self.places[0] > self.places[1] and not pairs.fits(link):
            in_order = self.swapped()._with_header_settled(link)
            return in_order if in_order.fits(link) else pairs
        return pairs

    def fits(self, link: Link, how_many: Callable[[Iterable[bool]], bool] = all) -> bool:
        """Tell whether all the pairs, or any, have both ids in their tables."""
        return how_many(None not in pair for pair in self._rows(link))

    def locate(self, link: Link) -> Pairs:
        """Return the pairs in their order, and as they were written."""
        pairs = self._rows(link)
        if not pairs:
            raise InputError(f"{self.sheet.name} holds no pairs. List one per line: the left id, then the right id.")
        for at, pair in enumerate(pairs, self.first_pair):
            if None in pair:
                raise self._missing(link, at, pair.index(None))
        return Pairs(*np.array(pairs, np.int64).T)

    def labelled(self, link: Link, *, required: bool = False) -> Labels:
        """Return the located pairs with their labels. Where the sheet has none, every pair is a match."""
        pairs, column = self.locate(link), label_column(self._extra_columns(), self.sheet.name)
        if column is None and required:
            raise InputError(f"{self.sheet.name} has no labels. Add a third column `label`, with 1 or 0 for each pair.")
        if column is None:
            return Labels.of(pairs, True, Origin.KNOWN)
        for at, cell in enumerate(column.cells, self.first_pair):
            if label_of(cell) is None:
                raise InputError(
                    f"{self.sheet.name}, {self.sheet.place(at)}: the label {cell!r} is unclear, in {column.shown}. "
                    "Write 1 for a match and 0 for a non-match."
                )
        return Labels.of(pairs, np.array(list(map(label_of, column.cells)), bool), Origin.KNOWN)

    def describe(self, pairs: Pairs) -> str:
        """Say what was taken from which column. `pairs` are those of `locate` or of `labelled`."""
        left, right, *_ = self._names()
        extra = self._extra_columns()
        column = label_column(extra, self.sheet.name) if isinstance(pairs, Labels) else None
        parts = [f"{len(pairs):,} pairs, with the left id in {left} and the right id in {right}"]
        if isinstance(pairs, Labels):
            counts = f"{len(pairs.matches):,} match and {len(pairs) - len(pairs.matches):,} do not"
            parts.append(f"by {column.shown}, {counts}" if column else "all are taken as matches")
        if unused := [other.shown for other in extra if other is not column]:
            parts.append(f"not used: {', '.join(unused)}")
        return "; ".join(parts)

    def _extra_columns(self) -> list[ExtraColumn]:
        header, shown, columns = self.sheet.rows[0], self._names(), []
        for at in range(2, len(header)):
            of_matches_csv = header[at] == "probability" and "source" in header
            is_data = of_matches_csv or describes_a_record(header[at], self.tables)
            cells = [row[at] for row in self.sheet.rows[self.first_pair :]]
            name = header[at] if self.sheet.headed and not header[at].isdigit() else None
            columns.append(ExtraColumn(name, shown[at], cells, is_data=is_data))
        return columns

    def _names(self) -> list[str]:
        """Return what a message calls each column."""
        columns, named = zip(self.sheet.rows[0], self.places, strict=True), self.sheet.headed
        return [repr(name) if named and name else f"column {place + 1}" for name, place in columns]

    def _rows(self, link: Link) -> list[tuple[int | None, int | None]]:
        return [(link.left.row_of(row[0]), link.right.row_of(row[1])) for row in self.sheet.rows[self.first_pair :]]

    def _with_header_settled(self, link: Link) -> Self:
        first, *below = self.sheet.rows
        has_no_id = link.left.row_of(first[0]) is None and link.right.row_of(first[1]) is None
        headed = self.sheet.headed or (has_no_id and not (below and _starts_with_a_pair(self.sheet)))
        return replace(self, sheet=replace(self.sheet, headed=headed))

    def _missing(self, link: Link, at: int, side: int) -> InputError:
        id_, fix = self.sheet.rows[at][side].strip(), "Correct or drop it."
        unpadded = plain_id(id_).lstrip("0")
        if self.swapped().fits(link):
            fix = "The two columns look swapped: the left id comes first."
        elif id_ and (padded := [own for own in link.tables[side].ids if plain_id(own).lstrip("0") == unpadded]):
            fix = f"It has {padded[0]!r}, so leading zeros were lost. Save the ids as text."
        if link.left.sources:
            return InputError(
                f"{self.sheet.name}, {self.sheet.place(at)}: {id_!r} is not the id of one row. Write each pair as "
                f"left_table,left_id,right_table,right_id. The tables are {', '.join(self.tables[0].sources)}."
            )
        table = "the table" if link.within_one_table else f"the {SIDE_NAMES[side]} table"
        return InputError(f"{self.sheet.name}, {self.sheet.place(at)}: the id {id_!r} is not in {table}. {fix}")


def _starts_with_a_pair(sheet: Sheet) -> bool:
    """Tell whether the first row's first two cells look like those below them."""
    first, *below = sheet.rows[:SAMPLE_ROWS]
    return not below or all(shape(first[at]) in {shape(row[at]) for row in below} for at in (0, 1))
