"""Keeps what is derived from tables and from pairs, so that each round of co-training costs less than the first."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.data import formats
from verl_puer.data.dataset import Link, NewTables
from verl_puer.data.pairs import AnyPairs, Flags, Floats, Pairs, Rows
from verl_puer.data.table import Columns, Record, Table
from verl_puer.features.cache import Cache, Features, KeptPairs
from verl_puer.features.overlap import Texts, own_weight
from verl_puer.features.terms import TERMS, Tokens, compacted, terms_in_any
from verl_puer.features.text import hashes, normalise, squeeze
from verl_puer.features.vectors import CHUNK, Vocabulary


@dataclass(frozen=True, eq=False)
class Values:
    """A column's distinct cells. They repeat, so each is worked on once."""

    of_row: Rows  # the place of each row's cell
    text: NDArray[np.object_]  # normalised
    squeezed: NDArray[np.object_]  # also without punctuation or spaces
    lengths: Rows  # of `squeezed`
    numbers: Floats | None  # in a column of numbers, with NaN for a blank


class TableFeatures:
    """The forms of one table's cells in which they are compared. Each is computed at its first use."""

    def __init__(self, table: Table) -> None:
        self.table, self.all_columns, self.cache = table, tuple(table.columns), Cache()

    def values(self, name: str) -> Values:
        def spell() -> Values:
            places, format_ = dict[str, int](), self.table.formats[name]
            of_row = np.array([places.setdefault(cell, len(places)) for cell in self.table.columns[name]], np.int64)
            read = formats.values(list(places), format_)
            text = np.array([value or normalise(cell) for value, cell in zip(read, places, strict=True)], object)
            squeezed = np.array(list(map(squeeze, text)), object)
            numbers = np.array(read, float) if format_ in formats.NUMBERS else None
            return Values(of_row, text, squeezed, np.fromiter(map(len, squeezed), np.int64), numbers)

        return self.cache.get_or_compute(("values", name), spell)

    def numbers(self, name: str) -> Floats | None:
        """Return a column of numbers as floats, with NaN for a blank, or None for any other column."""
        values = self.values(name)
        if (numbers := values.numbers) is None:
            return None
        return self.cache.get_or_compute(("numbers", name), lambda: numbers[values.of_row])

    def filled(self, name: str) -> Flags:
        return self.cache.get_or_compute(("filled", name), lambda: np.array(list(map(bool, self.table.columns[name]))))

    def text(self, name: str, rows: Rows | slice = slice(None)) -> NDArray[np.object_]:
        """Return a column's normalised text."""
        return self.values(name).text[self.values(name).of_row[rows]]

    def lines(self, columns: Columns) -> Iterator[str]:
        """Yield each row's normalised text in these columns."""
        return map(" ".join, zip(*map(self.text, columns), strict=True))

    def squeezed(self, columns: Columns, rows: Rows | slice = slice(None)) -> NDArray[np.object_]:
        """Return each row's text in these columns, without punctuation or spaces."""
        cells = [values.squeezed[values.of_row[rows]] for values in map(self.values, columns)]
        return cells[0] if len(cells) == 1 else np.array(list(map("".join, zip(*cells, strict=True))), object)

    def searchable(self, columns: Columns) -> Texts:
        """The same, in a form that can be searched."""
        return self.cache.get_or_compute(("searchable", columns), lambda: Texts.of(self.squeezed(columns)))

    def tokens(self, name: str) -> Tokens:
        """Return the tokens of a column's distinct cells."""
        return self.cache.get_or_compute(("tokens", name), lambda: Tokens.of(self.values(name).text))

    def terms(self, columns: Columns, kind: str) -> csr_matrix:
        """Return which terms of one kind each row holds in these columns, as ones."""

        def build() -> csr_matrix:
            if len(columns) > 1:
                return terms_in_any([self.terms((name,), kind) for name in columns])
            values = self.values(columns[0])
            # A whole value is one term.
            tokens = Tokens.of(values.squeezed) if kind == "values" else self.tokens(columns[0])
            return tokens.terms(kind)[values.of_row]

        return self.cache.get_or_compute(("terms", columns, kind), lambda: compacted(build()))

    def weight(self, columns: Columns, kind: str, vocabulary: Vocabulary) -> Floats:
        """Return the rarity of each row's terms in these columns: its sum, and the sum of its squares."""
        key = "weight", columns, kind, vocabulary.digest
        return self.cache.get_or_compute(key, lambda: own_weight(self.terms(columns, kind), vocabulary.rarity[kind]))

    def fingerprints(self) -> Rows:
        """Return a hash of each row's words, which ids, the order of rows and columns, and spelling do not affect."""
        return self.cache.get_or_compute(
            "fingerprints", lambda: hashes(" ".join(sorted(line.split())) for line in self.lines(self.all_columns))
        )

    def reordered(self, order: Rows) -> "TableFeatures":
        """Return the features of the table with its rows in this order, and keep the dearest of them."""
        moved = TableFeatures(self.table.take(order.tolist()))
        for name, values in zip(self.all_columns, map(self.values, self.all_columns), strict=True):
            moved.cache.get_or_compute(("values", name), partial(replace, values, of_row=values.of_row[order]))
        moved.cache.get_or_compute("fingerprints", lambda: self.fingerprints()[order])
        return moved

    def lone_cells(self) -> Flags:
        """Return which rows fill just one of several columns."""
        return (np.sum(list(map(self.filled, self.all_columns)), axis=0) == 1) & (len(self.all_columns) > 1)

    def blank_rows(self) -> Flags:
        """Return which rows hold no letter or digit."""
        return self.cache.get_or_compute("blank", lambda: np.diff(self.terms(self.all_columns, "words").indptr) == 0)


class FeatureStore:
    """A link, with all that has been computed for its tables and its pairs."""

    def __init__(self, link: Link, shared: Sequence[TableFeatures] = ()) -> None:
        """`shared` are the features of tables that other links have too."""
        by_table = {features.table: features for features in shared}
        self.left, self.right = (by_table.setdefault(table, TableFeatures(table)) for table in link.tables)
        self.keeps_pairs = True
        self.link, self.sides, self.cache = link, (self.left, self.right), Cache()

    def vocabulary(self) -> Vocabulary:
        def count() -> Vocabulary:
            # Copies of a record do not make its words common.
            sides = [(side, np.unique(side.fingerprints(), return_index=True)[1]) for side in self.sides]

            def listed(kind: str) -> Iterator[NDArray[np.int32]]:
                for side, rows in sides:
                    terms = side.terms(side.all_columns, kind)
                    yield from (terms[part].indices for part in np.array_split(np.sort(rows), len(rows) // CHUNK + 1))

            return Vocabulary.count({kind: listed(kind) for kind in TERMS}, sum(len(rows) for _, rows in sides))

        return self.left.cache.get_or_compute(("vocabulary", self.right.table), count)

    def for_pairs(self, key: Hashable, pairs: Pairs, compute: Callable[[Pairs], Features]) -> Features:
        """Return `compute(pairs)`, computing each pair once however many rounds ask."""
        if not self.keeps_pairs:
            return compute(pairs)
        return self.cache.get_or_compute(key, KeptPairs).get_or_compute(pairs, compute)

    def stop_keeping_pairs(self) -> None:
        """Free the memory of the pairs so far, when those to come will be asked about once."""
        self.keeps_pairs = False
        self.cache.clear()

    def distinct_cells(self, pairs: Pairs, left: str, right: str) -> tuple[Pairs, Rows]:
        """Return one of the pairs for each two cells that they hold in these columns, and each pair's place there."""
        cells = Pairs(self.left.values(left).of_row[pairs.left], self.right.values(right).of_row[pairs.right])
        places, distinct = pd.factorize(cells.keys.to_numpy())
        chosen = np.empty(len(distinct), np.int64)
        chosen[places] = np.arange(len(places))
        return Pairs(*pairs.ends)[chosen], places

    def gather(self, pairs: AnyPairs, new: NewTables = (None, None)) -> tuple["FeatureStore", AnyPairs]:
        """Return a store of only the rows in `pairs`, and the pairs in its positions."""
        link, moved = self.link.gather(pairs, new)
        return FeatureStore(link), moved

    def clear(self) -> None:
        self.keeps_pairs = True
        for holder in (self, *self.sides):
            holder.cache.clear()


# The Enricher's versions of a link's tables. Decisions are taken on the first, and the rest augment training.
Views = Sequence[FeatureStore]


def records_in(views: Views, pairs: Pairs, view: Rows) -> list[tuple[Record, Record]]:
    """Return each pair's two records, as its view shows them."""
    return [views[number].link.records(*pair) for pair, number in zip(pairs.tuples(), view.tolist(), strict=True)]
