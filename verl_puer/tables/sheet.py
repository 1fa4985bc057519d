"""Files and data frames as grids of text, each row knowing where it came from."""

import csv
import io
import os
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from bs4 import UnicodeDammit

from verl_puer.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

DELIMITERS = ",;\t|"
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 100_000
MAX_CELL_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Sheet:
    """Rows of equal width. The first is the header, if there is one."""

    name: str
    rows: list[list[str]]
    numbers: list[int]
    unit: str = "line"

    def place(self, row: int) -> str:
        """Say where a row is, for an error message."""
        return f"{self.unit} {self.numbers[row]}"


def read_sheet(source: Source, name: str) -> Sheet:
    """Read delimited text or a data frame. `name` is what messages call a source that has no path."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, name)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {name} must be a path or a pandas DataFrame, not a {type(source).__name__}.")
    try:
        data = Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the {name}, {source}: {error.strerror}. Check the path.") from error
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{source} is not a text file. Save it as CSV in UTF-8.")
    return _from_text(text, str(source))


def _from_frame(frame: pd.DataFrame, name: str) -> Sheet:
    if any(frame.index.names):
        frame = frame.reset_index(drop=any(level in frame.columns for level in frame.index.names))
    # One missing value turns a column of integers into floats, and 7 must not become "7.0".
    cells = frame.convert_dtypes().astype("string").fillna("").to_numpy().tolist()
    filled = [(number, row) for number, row in enumerate(cells, 1) if _filled(row)]
    header = [str(column) for column in frame.columns]
    return Sheet(f"the {name}", [header, *(row for _, row in filled)], [0, *(number for number, _ in filled)], "row")


def _from_text(text: str, name: str) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    delimiter = max(DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if _filled(row):
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{name}, line {line}: {error}. Check its quotation marks: a quoted cell writes each " inside it as "".'
        ) from error
    if not rows:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")

    start = _header_row(rows)
    rows, lines, width = rows[start:], lines[start:], len(rows[start])
    for row, line in zip(rows, lines, strict=True):
        if _filled(row[width:]):
            raise InputError(
                f"{name}, line {line}: {len(row)} cells, but line {lines[0]} has {width}. "
                f"Put quotation marks around a cell that holds {delimiter!r}."
            )
        row[:] = row[:width] + [""] * (width - len(row))
    return Sheet(name, rows, lines)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """Return how many of the first rows this delimiter splits to one width, and that width."""
    reader = csv.reader(io.StringIO(text[:SAMPLE_CHARACTERS], newline=""), delimiter=delimiter)
    widths = [len(row) for row in islice(reader, SAMPLE_ROWS) if len(row) > 1]
    return max(((count, width) for width, count in Counter(widths).items()), default=(0, 0))


def _header_row(rows: list[list[str]]) -> int:
    """Skip a title above the header: it fills one cell, or under half of the table's width."""
    sample = rows[:SAMPLE_ROWS]
    widest = max(map(_filled, sample))
    return next(at for at, row in enumerate(sample) if _filled(row) >= max(min(2, widest), (widest + 1) // 2))
