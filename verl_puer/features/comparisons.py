"""The named comparisons of a pair's records, on which the compact models decide."""

from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA, Prefix
from scipy.sparse import csr_matrix

from verl_puer.data.numbers import relative_difference
from verl_puer.data.pairs import Flags, Floats, Pairs
from verl_puer.data.table import Columns
from verl_puer.features.attributes import attribute_features
from verl_puer.features.cache import Features
from verl_puer.features.codes import found_codes, near_codes
from verl_puer.features.order import order_features
from verl_puer.features.overlap import ONES, Weights, shared_terms, shared_weight
from verl_puer.features.store import FeatureStore
from verl_puer.features.vectors import CHUNK, Vocabulary, row_maxima, row_sums, scale_terms

MAX_EDITS = 4

Named = Iterator[tuple[str, Floats]]


def compare(store: FeatureStore, pairs: Pairs, vocabulary: Vocabulary) -> Features:
    """Return every comparison of each pair."""
    chunks = (_Comparison(store, Pairs(*pairs.ends)[at : at + CHUNK], vocabulary) for at in range(0, len(pairs), CHUNK))
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = [Features.of(dict(chunk.features())) for chunk in chunks]
    return parts[0] if len(parts) == 1 else Features(parts[0].names, np.hstack([part.values.T for part in parts]).T)


class _Comparison:
    def __init__(self, store: FeatureStore, pairs: Pairs, vocabulary: Vocabulary) -> None:
        self.store, self.pairs, self.vocabulary = store, pairs, vocabulary
        self.tables, self.rows, self.whole = store.sides, pairs.ends, store.link.all_columns
        self.common: dict[str, csr_matrix] = {}

    def features(self) -> Named:
        store, pairs, main = self.store, self.pairs, self.store.link.main_columns
        yield from _named("record", self.overlap(self.whole, "grams"), self.overlap(self.whole, "words"))
        yield from _named("main", self.unexplained(main), self.numbers(main), found_codes(store, pairs, main))
        yield from _named("record", found_codes(store, pairs, self.whole), near_codes(store, pairs))
        yield from _named("record", attribute_features(store, pairs))
        for left, right in store.link.alignment:
            yield from _named(f"{left!r}={right!r}", self.field(left, right))
        # Where columns tell the parts of a record apart, word order adds nothing.
        if len(store.link.alignment) <= 1:
            yield from _named("order", order_features(store, pairs, self.vocabulary))

    def field(self, left: str, right: str) -> Named:
        pairs, places = self.store.distinct_cells(self.pairs, left, right)
        once = _Comparison(self.store, pairs, self.vocabulary)
        compared = {name: values[places] for name, values in once.cells(left, right)}
        yield from compared.items()
        if self.store.left.numbers(left) is None or self.store.right.numbers(right) is None:
            yield from self.found_anywhere(((left,), (right,)), compared["equal"] == 1)

    def cells(self, left: str, right: str) -> Named:
        yield from self.spelling(left, right)
        left_numbers, right_numbers = self.store.left.numbers(left), self.store.right.numbers(right)
        if left_numbers is not None and right_numbers is not None:
            yield "difference", relative_difference(left_numbers[self.pairs.left], right_numbers[self.pairs.right])
        else:
            yield from self.overlap(((left,), (right,)), "grams")
            yield from self.overlap(((left,), (right,)), "words")

    def terms(self, side: int, columns: Columns, kind: str) -> csr_matrix:
        return self.tables[side].terms(columns, kind)[self.rows[side]]

    def own(self, side: int, columns: Columns, kind: str) -> Floats:
        """The rarity of one side's terms, summed and squared."""
        return self.tables[side].weight(columns, kind, self.vocabulary).take(self.rows[side], axis=1)

    def shared(self, columns: Sequence[Columns], kind: str, weights: Weights) -> Floats:
        left, right = (table.terms(names, kind) for table, names in zip(self.tables, columns, strict=True))
        return shared_weight(left, right, self.pairs, weights)

    def in_both(self, kind: str) -> csr_matrix:
        """The terms that both whole records have."""
        if kind not in self.common:
            left, right = (table.terms(table.all_columns, kind) for table in self.tables)
            self.common[kind] = shared_terms(left, right, self.pairs)
        return self.common[kind]

    def found(self, side: int, columns: Columns, kind: str, weights: Weights) -> Floats:
        """The weight of one side's terms that are anywhere in the other record."""
        own, places = self.tables[side].terms(columns, kind), np.arange(len(self.pairs))
        # Only the second matrix is read for every pair, and the shared terms are fewer than the right record's.
        if side == 0:
            return shared_weight(own, self.in_both(kind), Pairs(self.pairs.left, places), weights)[0]
        return shared_weight(self.store.left.terms(self.whole[0], kind), own, self.pairs, weights)[0]

    def overlap(self, columns: tuple[Columns, Columns], kind: str) -> Named:
        """Cosine, and the share of each side's rarity that the other covers."""
        shared, dot = self.shared(columns, kind, self.vocabulary.rarity[kind])
        totals, squares = zip(*(self.own(side, columns[side], kind) for side in (0, 1)), strict=True)
        norms = np.sqrt(squares[0] * squares[1])
        filled = np.where(norms > 0, 1, np.nan)
        yield f"{kind} cosine", dot / norms
        yield f"{kind} left covered", filled * shared / totals[0]
        yield f"{kind} right covered", filled * shared / totals[1]
        if kind == "words":
            yield "shared rarity", filled * np.log1p(shared)

    def found_anywhere(self, columns: tuple[Columns, Columns], are_equal: Flags) -> Named:
        """The share of a cell that is somewhere in the other record, since sources file things differently."""
        for side, name in enumerate(("left", "right")):
            found = self.found(side, columns[side], "grams", self.vocabulary.rarity["grams"])
            yield f"{name} found", found / self.own(side, columns[side], "grams")[0]
            rows, cells = self.rows[side], self.tables[side].searchable(columns[side])
            whole = np.where(cells.starts[rows + 1] > cells.starts[rows], 1.0, np.nan)
            sought = np.flatnonzero((whole == 1) & ~are_equal)
            records = self.tables[1 - side].searchable(self.whole[1 - side])
            whole[sought] = records.contain(self.rows[1 - side][sought], cells, rows[sought])
            yield f"{name} found whole", whole

    def unexplained(self, columns: tuple[Columns, Columns]) -> Named:
        """How rare the words are that the other record lacks."""
        for side, name in enumerate(("left", "right")):
            own = self.terms(side, columns[side], "words")
            alone = own - own.multiply(self.in_both("words"))
            alone = scale_terms(alone, self.vocabulary.rarity["words"])
            yield f"{name} rarest alone", row_maxima(alone)
            yield f"{name} alone", np.log1p(row_sums(alone))

    def numbers(self, columns: tuple[Columns, Columns]) -> Named:
        """Versions, sizes and years that agree or conflict."""
        starts = [self.tables[side].terms(columns[side], "numbers").indptr for side in (0, 1)]
        own = [starts[side][rows + 1] - starts[side][rows] for side, rows in enumerate(self.rows)]
        found = [self.found(side, columns[side], "numbers", ONES) for side in (0, 1)]
        lacking = [1 - found[side] / own[side] for side in (0, 1)]
        yield "left numbers lacking", lacking[0]
        yield "right numbers lacking", lacking[1]
        yield "numbers conflict", np.minimum(*lacking)

    def spelling(self, *columns: str) -> Named:
        """Edit similarity, which sees order and survives a typo in a short value."""
        values = [table.values(name) for table, name in zip(self.tables, columns, strict=True)]
        cells = [(own, own.of_row[rows]) for own, rows in zip(values, self.rows, strict=True)]
        left, right = (own.squeezed[places].tolist() for own, places in cells)
        shortest = np.minimum(*(own.lengths[places] for own, places in cells))
        filled = np.where(shortest > 0, 1, np.nan)
        edits = process.cpdist(left, right, scorer=OSA.distance, score_cutoff=MAX_EDITS)
        yield "edit similarity", filled * process.cpdist(left, right, scorer=fuzz.ratio) / 100
        yield "equal", filled * (edits == 0)
        yield "cut short", filled * (process.cpdist(left, right, scorer=Prefix.similarity) == shortest)
        yield "edits", filled * edits
        yield "value rarity", filled * (edits == 0) * self.own(0, columns[:1], "values")[0]


def _named(prefix: str, *groups: Named) -> Named:
    return ((f"{prefix}: {name}", values) for group in groups for name, values in group)
