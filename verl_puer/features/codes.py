"""Features of identifiers such as model numbers, however they are punctuated."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from verl_puer.data.formats import NUMBERS
from verl_puer.data.pairs import Floats, Pairs, Rows
from verl_puer.data.table import Columns
from verl_puer.features.overlap import Texts
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.text import squeeze

MAX_CODES, MIN_LENGTH = 8, 4
SURELY_A_CODE = 10  # characters; a longer one is no better evidence
MIN_SIMILARITY = 50  # in percent
_WITH_DIGIT = re.compile(r"(?<!\S)[^\s\d]*\d\S*")


@dataclass(frozen=True)
class _Codes:
    """The codes of all rows, end to end."""

    texts: NDArray[np.object_]
    searchable: Texts
    lengths: Rows
    starts: Rows

    @classmethod
    def of(cls, table: TableFeatures, columns: Columns) -> Self:
        def find() -> Any:
            worded = [table.text(name) for name in columns if table.table.formats[name] not in NUMBERS]
            found, starts = list[str](), [0]
            for cells in zip([""] * len(table.table), *worded, strict=True):
                tokens = map(squeeze, _WITH_DIGIT.findall(" ".join(cells)))
                found += dict.fromkeys(islice((token for token in tokens if len(token) >= MIN_LENGTH), MAX_CODES))
                starts.append(len(found))
            return cls(
                np.array(found, object), Texts.of(found), np.fromiter(map(len, found), np.int64), np.array(starts)
            )

        return table.cache.get_or_compute(("codes", columns), find)

    def spread(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return, for each code of these rows, the place of its row in `rows`, and its own place."""
        counts = self.starts[rows + 1] - self.starts[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        return owners, np.arange(len(owners)) + (self.starts[rows] - (np.cumsum(counts) - counts))[owners]


def found_codes(store: FeatureStore, pairs: Pairs, columns: tuple[Columns, Columns]) -> Iterator[tuple[str, Floats]]:
    """Whether the codes of these columns appear anywhere in the other record."""
    rows, shares, longest = pairs.ends, [], np.zeros(len(pairs))
    for side, (table, other) in enumerate((store.sides, store.sides[::-1])):
        codes = _Codes.of(table, columns[side])
        owners, places = codes.spread(rows[side])
        records, lengths = other.searchable(other.all_columns), codes.lengths[places]
        found = lengths * records.contain(rows[1 - side][owners], codes.searchable, places)
        shares.append(np.bincount(owners, found, len(pairs)) / np.bincount(owners, lengths, len(pairs)))
        np.maximum.at(longest, owners, found.astype(float))
    yield "left codes found", shares[0]
    yield "right codes found", shares[1]
    yield "either's codes found", np.fmax(*shares)
    yield "longest code found", np.minimum(longest, SURELY_A_CODE)


def near_codes(store: FeatureStore, pairs: Pairs) -> Iterator[tuple[str, Floats]]:
    """Codes that nearly agree: sibling products differ in just such a way."""
    left, right = (_Codes.of(table, table.all_columns) for table in store.sides)
    # Every left code of a pair is crossed with every right code of it.
    owners, left_places = left.spread(pairs.left)
    left_code, right_places = right.spread(pairs.right[owners])
    owners = owners[left_code]
    right_code = owners * MAX_CODES + right_places - right.starts[pairs.right[owners]]
    left_places = left_places[left_code]
    has_right = left.searchable.contain(left_places, right.searchable, right_places)
    has_left = right.searchable.contain(right_places, left.searchable, left_places)
    # A code that both records hold is accounted for, and is near no other.
    is_same = has_left & has_right
    alone = ~np.isin(left_code, left_code[is_same]) & ~np.isin(right_code, right_code[is_same])
    owners, inside = owners[alone], (has_left | has_right)[alone]
    near, nested = np.zeros((2, len(pairs)))
    if len(owners):
        a, b = left.texts[left_places[alone]], right.texts[right_places[alone]]
        similarity = process.cpdist(a, b, scorer=fuzz.ratio, score_cutoff=MIN_SIMILARITY).astype(float) / 100
        np.maximum.at(near, owners, similarity * ~inside)
        np.maximum.at(nested, owners, similarity * inside)
    yield "codes nearly equal", near
    yield "codes nested", nested
