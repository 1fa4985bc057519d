"""Records as text, and text as terms."""

import re
import unicodedata
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.tables.dates import date_cells
from verl_puer.tables.numbers import number_cells, plain_number
from verl_puer.tables.table import Record, Table, View

# Only this much of a cell is compared, so that one huge cell cannot dominate time or memory.
MAX_CELL_CHARACTERS = 2000

_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = re.compile(r"[\W_]+")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han write no spaces between words
_WORD = re.compile(rf"\d+(?:\.\d+)?|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]")


def serialise(record: Record) -> str:
    """Write a record as one line for a sentence encoder."""
    return "; ".join(value[:MAX_CELL_CHARACTERS] for value in record.values())


def normalise(cell: str) -> str:
    """Drop case, accents and width, which sources vary freely."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", cell[:MAX_CELL_CHARACTERS])).casefold()


def texts(table: Table, columns: tuple[str, ...]) -> list[str]:
    """Return each row's normalised text in these columns."""

    def join() -> list[str]:
        if len(columns) == 1:
            cells = table.columns[columns[0]]
            spelled = date_cells(table, columns[0]) or number_cells(table, columns[0]) or [None] * len(cells)
            return [normalise(value or cell) for cell, value in zip(cells, spelled, strict=True)]
        return [" ".join(cells) for cells in zip(*(texts(table, (name,)) for name in columns), strict=True)]

    return table.remember(("texts", columns), join)


def fingerprints(table: Table) -> list[int]:
    """Return a hash of each row's words, which ids, the order of rows and columns, and spelling do not affect."""
    rows = (" ".join(sorted(text.split())).encode() for text in texts(table, tuple(table.columns)))
    return table.remember(
        "fingerprints", lambda: [int.from_bytes(blake2b(row, digest_size=7).digest()) for row in rows]
    )


def blank_rows(table: Table) -> NDArray[np.bool_]:
    """Return which rows hold no letter or digit."""
    return np.array([not _WORD.search(row) for row in texts(table, tuple(table.columns))], bool)


def are_copies(view: View, pairs: pd.DataFrame) -> NDArray[np.bool_]:
    """Return which pairs hold the same cells, in any order of columns."""

    def cells(table: Table) -> list[list[str]]:
        rows = zip(*(texts(table, (name,)) for name in table.columns), strict=True)
        return [sorted(" ".join(cell.split()) for cell in row if squeeze(cell)) for row in rows]

    left, right = cells(view.left), cells(view.right)
    return np.array([left[a] == right[b] for a, b in zip(pairs["left"], pairs["right"], strict=True)], bool)


def squeeze(text: str) -> str:
    """Drop punctuation and spaces, so that `KX-TG 6700` meets `kxtg6700`."""
    return _PUNCTUATION.sub("", text)


def grams(token: str) -> list[str]:
    """Return a token's character 3- and 4-grams, or 1- and 2-grams in a script without spaces."""
    token = squeeze(token)
    sizes, padded = ((1, 2), token) if _UNSPACED_RUN.search(token) else ((3, 4), f" {token} ")
    return [padded[at : at + size] for size in sizes for at in range(len(padded) - size + 1)]


def words(token: str) -> list[str]:
    """Split a token into runs of letters and numbers, so that `v8.0` meets `v 8`."""
    return [plain_number(word) if word[0].isdigit() else word for word in _WORD.findall(token)]


def numbers(token: str) -> list[str]:
    """Return the numbers in a token."""
    return [word for word in words(token) if word[0].isdigit()]
