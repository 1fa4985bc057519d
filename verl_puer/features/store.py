"""Keeps what is derived from tables and from pairs, so that each round of co-training costs less than the first."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.data import formats
from verl_puer.data.dataset import Link, NewTables
from verl_puer.data.pairs import AnyPairs, Flags, Floats, Pairs, Rows
from verl_puer.data.table import Columns, Record, Table
from verl_puer.features.text import each_distinct, has_word, hashes, normalise, squeeze
from verl_puer.features.vectors import TERMS, Vocabulary, terms_in_any, terms_of

Value = TypeVar("Value")

# Past this many, pairs are computed again each time, so that memory does not grow with the tables.
MAX_KEPT_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class Features:
    """Named comparisons, with a row for each pair. One with a blank is missing (NaN), never agreement."""

    names: list[str]
    values: NDArray[np.floating[Any]]

    @classmethod
    def of(cls, named: dict[str, Floats], dtype: type = np.float32) -> Self:
        return cls(list(named), np.array(list(named.values()), dtype).T)

    def __getitem__(self, rows: NDArray[Any]) -> "Features":
        return Features(self.names, self.values[rows])

    def beside(self, other: "Features") -> "Features":
        return Features(self.names + other.names, np.hstack([self.values, other.values]))

    def select(self, names: list[str]) -> NDArray[np.floating[Any]]:
        """Return these columns, so that a feature which is added or moved cannot change a saved model's answers."""
        return self.values.take(list(map(self.names.index, names)), axis=1)


class Cache(dict[Hashable, Any]):
    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = compute()
        return self[key]


class TableFeatures:
    """The forms of one table's cells in which they are compared. Each is computed at its first use."""

    def __init__(self, table: Table) -> None:
        self.table, self.all_columns, self.cache = table, tuple(table.columns), Cache()

    def values(self, name: str) -> list[str | None]:
        """Return each cell's number or date in one spelling, or None."""
        cells, format_ = self.table.columns[name], self.table.formats[name]
        return self.cache.get_or_compute(("values", name), lambda: formats.values(cells, format_))

    def numbers(self, name: str) -> Floats | None:
        """Return a column of numbers as floats, with NaN for a blank, or None for any other column."""
        if self.table.formats[name] not in formats.NUMBERS:
            return None
        return self.cache.get_or_compute(("numbers", name), lambda: np.array(self.values(name), float))

    def filled(self, name: str) -> Flags:
        return self.cache.get_or_compute(("filled", name), lambda: np.array(list(map(bool, self.table.columns[name]))))

    def text(self, name: str) -> list[str]:
        """Return a column's normalised text."""

        def spell() -> list[str]:
            cells = zip(self.values(name), each_distinct(normalise, self.table.columns[name]), strict=True)
            return [value or text for value, text in cells]

        return self.cache.get_or_compute(("text", name), spell)

    def lines(self, columns: Columns) -> list[str]:
        """Return each row's normalised text in these columns."""
        return list(map(" ".join, zip(*map(self.text, columns), strict=True)))

    def squeezed(self, columns: Columns) -> NDArray[np.object_]:
        """Return each row's text in these columns, without punctuation or spaces."""

        def build() -> NDArray[np.object_]:
            if len(columns) == 1:
                return np.array(each_distinct(squeeze, self.text(columns[0])), object)
            cells = zip(*(self.squeezed((name,)) for name in columns), strict=True)
            return np.array(list(map("".join, cells)), object)

        return self.cache.get_or_compute(("squeezed", columns), build)

    def terms(self, columns: Columns, kind: str) -> csr_matrix:
        """Return which terms of one kind each row holds in these columns, as ones."""

        def build() -> csr_matrix:
            if len(columns) == 1:
                # A whole value is one term.
                return terms_of(list(self.squeezed(columns)) if kind == "values" else self.text(columns[0]), kind)
            return terms_in_any([self.terms((name,), kind) for name in columns])

        return self.cache.get_or_compute(("terms", columns, kind), build)

    def fingerprints(self) -> Rows:
        """Return a hash of each row's words, which ids, the order of rows and columns, and spelling do not affect."""
        return self.cache.get_or_compute(
            "fingerprints", lambda: hashes(" ".join(sorted(line.split())) for line in self.lines(self.all_columns))
        )

    def lone_cells(self) -> Flags:
        """Return which rows fill just one of several columns."""
        return (np.sum(list(map(self.filled, self.all_columns)), axis=0) == 1) & (len(self.all_columns) > 1)

    def blank_rows(self) -> Flags:
        """Return which rows hold no letter or digit."""
        return self.cache.get_or_compute("blank", lambda: ~np.array(list(map(has_word, self.lines(self.all_columns)))))


class FeatureStore:
    """A link, with all that has been computed for its tables and its pairs."""

    def __init__(self, link: Link, shared: Sequence[TableFeatures] = ()) -> None:
        """`shared` are the features of tables that other links have too."""
        by_table = {features.table: features for features in shared}
        self.left, self.right = (by_table.setdefault(table, TableFeatures(table)) for table in link.tables)
        self.link, self.sides, self.cache = link, (self.left, self.right), Cache()

    def vocabulary(self) -> Vocabulary:
        def count() -> Vocabulary:
            # Copies of a record do not make its words common.
            sides = [(side, np.unique(side.fingerprints(), return_index=True)[1]) for side in self.sides]
            terms = {kind: [side.terms(side.all_columns, kind)[rows] for side, rows in sides] for kind in TERMS}
            return Vocabulary.count(terms, sum(len(rows) for _, rows in sides))

        return self.left.cache.get_or_compute(("vocabulary", self.right.table), count)

    def for_pairs(self, key: Hashable, pairs: Pairs, compute: Callable[[Pairs], Features]) -> Features:
        """Return `compute(pairs)`, computing each pair once however many rounds ask."""
        asked = pairs.keys
        keys, kept = self.cache.get(key, (asked[:0], None))
        if len(keys) + len(pairs) > MAX_KEPT_PAIRS:
            return compute(pairs)
        is_new = ~asked.duplicated() & (keys.get_indexer(asked) < 0)
        if kept is None or is_new.any():
            new = compute(pairs[is_new])
            kept = new if kept is None else Features(new.names, np.concatenate([kept.values, new.values]))
            keys = keys.append(asked[is_new])
            self.cache[key] = keys, kept
        return kept[keys.get_indexer(asked)]

    def gather(self, pairs: AnyPairs, new: NewTables = (None, None)) -> tuple["FeatureStore", AnyPairs]:
        """Return a store of only the rows in `pairs`, and the pairs in its positions."""
        link, moved = self.link.gather(pairs, new)
        return FeatureStore(link), moved

    def clear(self) -> None:
        for holder in (self, *self.sides):
            holder.cache.clear()


# The Enricher's versions of a link's tables. Decisions are taken on the first, and the rest augment training.
Views = Sequence[FeatureStore]


def records_in(views: Views, pairs: Pairs, view: Rows) -> list[tuple[Record, Record]]:
    """Return each pair's two records, as its view shows them."""
    return [views[number].link.records(*pair) for pair, number in zip(pairs.tuples(), view.tolist(), strict=True)]
