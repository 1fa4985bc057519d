"""Records as text, and text as terms."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import regex
from numpy.typing import NDArray

from verl_puer.data.numbers import plain_number
from verl_puer.features.scripts import fold
from verl_puer.data.table import Record, Table

# Only this much of a cell is compared, so that one huge cell cannot dominate time or memory.
MAX_CELL_CHARACTERS = 2000

_PUNCTUATION = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
# These scripts write no spaces between words.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
_LETTER = rf"[[\p{{L}}\p{{Nl}}\p{{No}}]--{_UNSPACED}]"
_WORD = regex.compile(rf"\d+(?:\.\d+)?|{_UNSPACED}\p{{M}}*|{_LETTER}[{_LETTER}\p{{M}}]*", regex.VERSION1)
_UNSPACED_RUN = regex.compile(_UNSPACED, regex.VERSION1)


def serialise(record: Record) -> str:
    """Write a record as one line for a sentence encoder."""
    return "; ".join(value[:MAX_CELL_CHARACTERS] for value in record.values())


def normalise(cell: str) -> str:
    """Return the part of a cell that is compared, without what sources vary freely."""
    return fold(cell[:MAX_CELL_CHARACTERS])


def texts(table: Table, columns: tuple[str, ...]) -> list[str]:
    """Return each row's normalised text in these columns."""
    if len(columns) > 1:
        return list(map(" ".join, zip(*(texts(table, (name,)) for name in columns), strict=True)))

    def spell() -> list[str]:
        cells = zip(table.columns[columns[0]], table.values(columns[0]), strict=True)
        return [value or normalise(cell) for cell, value in cells]

    return table.remember(("texts", columns), spell)


def fingerprints(table: Table) -> NDArray[np.int64]:
    """Return a hash of each row's words, which ids, the order of rows and columns, and spelling do not affect."""

    def compute() -> NDArray[np.int64]:
        return hashes(" ".join(sorted(text.split())) for text in texts(table, tuple(table.columns)))

    return table.remember("fingerprints", compute)


def blank_rows(table: Table) -> NDArray[np.bool_]:
    """Return which rows hold no letter or digit."""
    return table.remember(
        "blank", lambda: np.array([not _WORD.search(row) for row in texts(table, tuple(table.columns))], bool)
    )


def hashes(rows: Iterable[str]) -> NDArray[np.int64]:
    return np.array([int.from_bytes(blake2b(row.encode(), digest_size=7).digest()) for row in rows], np.int64)


def squeeze(text: str) -> str:
    """Drop punctuation and spaces, so that `KX-TG 6700` meets `kxtg6700`."""
    return _PUNCTUATION.sub("", text)


def squeezed(table: Table, columns: tuple[str, ...]) -> NDArray[np.object_]:
    """Return each row's text in these columns, squeezed."""
    return table.remember(("squeezed", columns), lambda: np.array(list(map(squeeze, texts(table, columns))), object))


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
