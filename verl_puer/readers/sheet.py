"""A grid of text, whichever kind of file it came from, and the limits on its size."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from verl_puer.data.formulas import unescaped
from verl_puer.errors import InputError

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 100_000_000  # blank ones included, since a small file can stand for a great many
MAX_EXPANDED_BYTES = 500_000_000  # of a workbook or a compressed file
QUOTED_CHARACTERS = 40


@dataclass(frozen=True)
class Sheet:
    """The rows that are not blank, and where each one is in its source."""

    name: str
    rows: list[list[str]]
    numbers: list[int]
    unit: str = "line"
    headed: bool = False  # the first row is surely a header
    delimiter: str | None = None  # of a text file
    skipped: tuple[int, ...] = ()  # the numbers of rows that were no records
    notes: tuple[str, ...] = ()  # what the user should know of how it was read
    integers: tuple[str, ...] = ()  # the columns that a data frame held as integers

    @property
    def header(self) -> list[str]:
        """The first row, with blank and repeated names told apart by their position."""
        names = [name.strip() for name in self.rows[0]]
        return [
            name if name and name not in names[:at] else f"{name or 'column'} ({at + 1})"
            for at, name in enumerate(names)
        ]

    def holds_integers(self, column: str) -> bool:
        return column in self.integers

    def place(self, row: int) -> str:
        """Say where a row is, for a message."""
        return f"{self.unit} {self.numbers[row]}"

    def quote(self, row: int) -> str:
        """Say where a row is, and how it starts."""
        text = ", ".join(filter(str.strip, self.rows[row]))
        return f"{self.place(row)} ({text[:QUOTED_CHARACTERS] + '…' * (len(text) > QUOTED_CHARACTERS)!r})"

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def without(self, rows: Collection[int], kind: str) -> Self:
        """Drop rows that are no records, with a note that they were skipped as `kind`."""
        if not rows:
            return self
        dropped = set(rows)
        kept = [at for at in range(len(self.rows)) if at not in dropped]
        others = f" and {len(dropped) - 1} more" if len(dropped) > 1 else ""
        sheet = self.noting(f"skipped {self.quote(min(dropped))}{others} as {kind}")
        skipped = (*self.skipped, *(self.numbers[at] for at in dropped))
        numbers = [self.numbers[at] for at in kept]
        return replace(sheet, rows=[self.rows[at] for at in kept], numbers=numbers, skipped=skipped)

    def unescaped(self) -> Self:
        """Take away the apostrophes that keep a CSV file's formulas from running."""
        return replace(self, rows=unescaped(self.rows)) if self.delimiter else self

    def squared(self) -> Self:
        """Give every row the width of the first."""
        width = len(self.rows[0])
        check_size(self.name, width, len(self.rows))
        for at, row in enumerate(self.rows):
            if len(row) > width and filled(row[width:]):
                raise InputError(
                    f"{self.name}, {self.place(at)}: {len(row)} cells, but the table has {width} columns. "
                    f"Put quotation marks around a cell that holds {self.delimiter!r}."
                )
        return replace(self, rows=[row if len(row) == width else (row + [""] * width)[:width] for row in self.rows])

    def check_cells(self) -> None:
        if not self.rows:
            raise InputError(f"{self.name} is empty. It needs at least one row.")
        for at, row in enumerate(self.rows):
            if max(map(len, row), default=0) > MAX_CELL_CHARACTERS:
                raise InputError(
                    f"{self.name}, {self.place(at)}: a cell has over {MAX_CELL_CHARACTERS:,} characters. Shorten it."
                )


def check_size(name: str, width: int, rows: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Keep those that describe a record.")
    if width * rows > MAX_CELLS:
        raise InputError(f"{name} spans more than {MAX_CELLS:,} cells. Drop the columns or rows that are not needed.")


def check_expanded(name: str, size: int) -> None:
    if size > MAX_EXPANDED_BYTES:
        raise InputError(f"{name} expands to over {MAX_EXPANDED_BYTES // 10**6} MB. Give it as plain CSV or Parquet.")


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))
