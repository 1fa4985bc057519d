"""A grid of text, whichever kind of file it came from, and the limits on its size."""

from dataclasses import dataclass
from typing import Self

from verl_puer.errors import InputError

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 100_000_000  # blank ones included, since a small file can stand for a great many
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Sheet:
    """Rows of equal width. The first is the header, if there is one."""

    name: str
    rows: list[list[str]]
    numbers: list[int]
    unit: str = "line"
    headed: bool = False  # the first row is surely a header

    @classmethod
    def below_title(cls, name: str, rows: list[list[str]], numbers: list[int], unit: str, fix: str) -> Self:
        """Make a sheet of rows as a person laid them out. `fix` says how to mend a row that is too long."""
        if not rows:
            raise InputError(f"{name} is empty. It needs a header and at least one row.")
        start = _header_row(rows)
        rows, numbers, width = rows[start:], numbers[start:], len(rows[start])
        check_size(name, width, len(rows))
        for row, number in zip(rows, numbers, strict=True):
            if len(row) != width:
                if filled(row[width:]):
                    raise InputError(
                        f"{name}, {unit} {number}: {len(row)} cells, but {unit} {numbers[0]} has {width}. {fix}"
                    )
                row[:] = row[:width] + [""] * (width - len(row))
        return cls(name, rows, numbers, unit)

    @property
    def header(self) -> list[str]:
        """The first row, with blank and repeated names told apart by their position."""
        names = [name.strip() for name in self.rows[0]]
        return [
            name if name and name not in names[:at] else f"{name or 'column'} ({at + 1})"
            for at, name in enumerate(names)
        ]

    def place(self, row: int) -> str:
        """Say where a row is, for an error message."""
        return f"{self.unit} {self.numbers[row]}"

    def check_cells(self) -> None:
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


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def _header_row(rows: list[list[str]]) -> int:
    """Skip a title above the header: it fills one cell, or under half of the table's width."""
    sample = rows[:SAMPLE_ROWS]
    widest = max(map(filled, sample))
    return next(at for at, row in enumerate(sample) if filled(row) >= max(min(2, widest), (widest + 1) // 2))
