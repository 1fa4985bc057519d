"""Records as text, and text as terms."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import regex
from numpy.typing import NDArray

from verl_puer.data.numbers import plain_number
from verl_puer.data.table import Record
from verl_puer.features.scripts import fold
from verl_puer.features.units import in_usual_units

# Only this much of a cell is compared, so that one huge cell cannot dominate time or memory.
COMPARED_CHARACTERS, COMPARED_ENDING = 2000, 1000

_ALPHANUMERIC = regex.compile(r"[\p{L}\p{M}\p{N}]")
# These scripts write no spaces between words.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
_LETTER = rf"[[\p{{L}}\p{{Nl}}\p{{No}}]--{_UNSPACED}]"
_WORD = regex.compile(rf"\d+(?:\.\d+)?|{_UNSPACED}\p{{M}}*|{_LETTER}[{_LETTER}\p{{M}}]*", regex.VERSION1)
_UNSPACED_RUN = regex.compile(_UNSPACED, regex.VERSION1)


class _WithoutPunctuation(dict[int, int | None]):
    """A table for `str.translate`, which learns each character as it comes."""

    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, code if _ALPHANUMERIC.match(chr(code)) else None)


_WITHOUT_PUNCTUATION = _WithoutPunctuation()


def serialise(record: Record) -> str:
    """Write a record as one line for a sentence encoder."""
    return "; ".join(value[:COMPARED_CHARACTERS] for value in record.values())


def normalise(cell: str) -> str:
    """Return the part of a cell that is compared, without what sources vary freely."""
    if len(cell) > COMPARED_CHARACTERS:
        # Texts that share a long opening differ at their ends.
        cell = f"{cell[: COMPARED_CHARACTERS - COMPARED_ENDING]} {cell[-COMPARED_ENDING:]}"
    return in_usual_units(fold(cell))


def hashes(rows: Iterable[str]) -> NDArray[np.int64]:
    return np.fromiter((int.from_bytes(blake2b(row.encode(), digest_size=7).digest()) for row in rows), np.int64)


def squeeze(text: str) -> str:
    """Drop punctuation and spaces, so that `KX-TG 6700` meets `kxtg6700`."""
    return text if text.isalnum() else text.translate(_WITHOUT_PUNCTUATION)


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
    return [] if token.isalpha() else [word for word in words(token) if word[0].isdigit()]
