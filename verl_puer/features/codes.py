"""Features of identifiers such as model numbers, however they are punctuated."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as arrow
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from verl_puer.data.formats import NUMBERS
from verl_puer.data.pairs import Floats, Pairs, Rows, by_merit, expand_ranges
from verl_puer.data.table import Columns
from verl_puer.features.overlap import Texts
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.text import squeeze

MAX_CODES, MIN_LENGTH = 8, 4
SURELY_A_CODE = 10  # characters; a longer one is no better evidence
MIN_SIMILARITY = 50  # in percent


@dataclass(frozen=True)
class _Codes:
    """A table's distinct codes, and those of each row."""

    texts: NDArray[np.object_]
    searchable: Texts
    lengths: Rows
    numbers: Rows  # of each row's codes, end to end
    starts: Rows

    @classmethod
    def of(cls, table: TableFeatures, columns: Columns) -> Self:
        def find() -> Any:
            worded = [name for name in columns if table.table.formats[name] not in NUMBERS]
            parts = [(np.zeros(0, np.int64), np.zeros(0, object)), *(_in_column(table, name) for name in worded)]
            rows, found = map(np.concatenate, zip(*parts, strict=True))
            numbers, texts = pd.factorize(found)
            order, places = by_merit(rows, np.zeros(len(rows)))
            held = Pairs.union(Pairs(rows, numbers)[order[places < MAX_CODES]])
            starts = held.left.searchsorted(np.arange(len(table.table) + 1))
            return cls(texts, Texts.of(texts), np.fromiter(map(len, texts), np.int64), held.right, starts)

        return table.cache.get_or_compute(("codes", columns), find)

    def spread(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return, for each code of these rows, the place of its row in `rows`, and its number."""
        owners, places = expand_ranges(self.starts[rows], self.starts[rows + 1] - self.starts[rows])
        return owners, self.numbers[places]


def _in_column(table: TableFeatures, name: str) -> tuple[Rows, NDArray[np.object_]]:
    """Return the row of each token that is a code, and the code."""
    tokens, cells = table.tokens(name), table.values(name).of_row
    with_digit = np.flatnonzero(arrow.match_substring_regex(tokens.distinct, r"\p{Nd}"))
    codes, is_code = np.full(len(tokens.distinct), "", object), np.zeros(len(tokens.distinct), bool)
    codes[with_digit] = list(map(squeeze, tokens.distinct.take(with_digit).to_pylist()))
    is_code[with_digit] = [len(code) >= MIN_LENGTH for code in codes[with_digit]]
    rows, places = expand_ranges(tokens.starts[cells], np.diff(tokens.starts)[cells])
    numbers = tokens.numbers[places]
    return rows[is_code[numbers]], codes[numbers[is_code[numbers]]]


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
    right_code = owners * len(right.texts) + right_places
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
