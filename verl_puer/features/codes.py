"""Features of identifiers such as model numbers, however they are punctuated."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from verl_puer.roles import Floats, Rows
from verl_puer.tables import Table, View
from verl_puer.readers.alignment import Columns
from verl_puer.data.formats import NUMBERS
from verl_puer.features.text import squeeze, squeezed, texts

MAX_CODES, MIN_LENGTH = 8, 4
_WITH_DIGIT = re.compile(r"(?<!\S)[^\s\d]*\d\S*")


@dataclass(frozen=True)
class _Codes:
    """The codes of all rows, end to end."""

    texts: NDArray[np.object_]
    lengths: Rows
    starts: Rows

    @classmethod
    def of(cls, table: Table, columns: Columns) -> Self:
        def find() -> Any:
            worded = [texts(table, (name,)) for name in columns if table.format(name) not in NUMBERS]
            found, starts = list[str](), [0]
            for cells in zip([""] * len(table), *worded, strict=True):
                tokens = map(squeeze, _WITH_DIGIT.findall(" ".join(cells)))
                found += dict.fromkeys(islice((token for token in tokens if len(token) >= MIN_LENGTH), MAX_CODES))
                starts.append(len(found))
            return cls(np.array(found, object), np.fromiter(map(len, found), np.int64), np.array(starts))

        return table.remember(("codes", columns), find)

    def spread(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return, for each code of these rows, the place of its row in `rows`, and its own place."""
        counts = self.starts[rows + 1] - self.starts[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        return owners, np.arange(len(owners)) + (self.starts[rows] - (np.cumsum(counts) - counts))[owners]


def found_codes(view: View, rows: tuple[Rows, Rows], columns: tuple[Columns, Columns]) -> Iterator[tuple[str, Floats]]:
    """Whether the codes of these columns appear anywhere in the other record."""
    shares, longest = [], np.zeros(len(rows[0]))
    for side, (table, other) in enumerate((view.tables, view.tables[::-1])):
        codes = _Codes.of(table, columns[side])
        pairs, places = codes.spread(rows[side])
        records, lengths = squeezed(other, tuple(other.columns))[rows[1 - side][pairs]], codes.lengths[places]
        found = lengths * np.fromiter(map(operator.contains, records, codes.texts[places]), bool)
        shares.append(np.bincount(pairs, found, len(longest)) / np.bincount(pairs, lengths, len(longest)))
        np.maximum.at(longest, pairs, found.astype(float))
    yield "left codes found", shares[0]
    yield "right codes found", shares[1]
    yield "either's codes found", np.fmax(*shares)
    yield "longest code found", np.minimum(longest, 10)


def near_codes(view: View, rows: tuple[Rows, Rows]) -> Iterator[tuple[str, Floats]]:
    """Codes that nearly agree: sibling products differ in just such a way."""
    left, right = (_Codes.of(table, tuple(table.columns)) for table in view.tables)
    pairs, left_places = left.spread(rows[0])
    crossed, right_places = right.spread(rows[1][pairs])
    pairs, a, b = pairs[crossed], left.texts[left_places[crossed]], right.texts[right_places]
    # A code that both records hold is accounted for, and is near no other.
    names = crossed, pairs * len(right.texts) + right_places
    alone = ~np.any([np.isin(name, name[a == b]) for name in names], axis=0)
    pairs, a, b = pairs[alone], a[alone], b[alone]
    near, nested = np.zeros((2, len(rows[0])))
    if len(pairs):
        similarity = process.cpdist(a, b, scorer=fuzz.ratio, score_cutoff=50).astype(float) / 100
        inside = np.fromiter(map(operator.contains, a, b), bool) | np.fromiter(map(operator.contains, b, a), bool)
        np.maximum.at(near, pairs, similarity * ~inside)
        np.maximum.at(nested, pairs, similarity * inside)
    yield "codes nearly equal", near
    yield "codes nested", nested
