"""The named comparisons of a pair's records, on which the compact models decide."""

import operator
from collections.abc import Iterator

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA, Prefix
from scipy.sparse import csr_matrix

from verl_puer.data.numbers import relative_difference
from verl_puer.data.pairs import Floats, Pairs
from verl_puer.data.table import Columns
from verl_puer.features.attributes import attribute_features
from verl_puer.features.codes import found_codes, near_codes
from verl_puer.features.order import order_features
from verl_puer.features.store import Features, FeatureStore
from verl_puer.features.vectors import CHUNK, Vocabulary, row_maxima, row_sums, scale_terms

MAX_EDITS = 4

Named = Iterator[tuple[str, Floats]]


def compare(store: FeatureStore, pairs: Pairs, vocabulary: Vocabulary) -> Features:
    """Return every comparison of each pair."""
    chunks = (_Comparison(store, pairs[at : at + CHUNK], vocabulary) for at in range(0, len(pairs), CHUNK))
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = [Features.of(dict(chunk.features())) for chunk in chunks]
    return Features(parts[0].names, np.vstack([part.values for part in parts]))


class _Comparison:
    def __init__(self, store: FeatureStore, pairs: Pairs, vocabulary: Vocabulary) -> None:
        self.store, self.pairs, self.vocabulary = store, pairs, vocabulary
        self.tables, self.rows, self.whole = store.sides, pairs.ends, store.link.all_columns
        self.taken: dict[tuple[int, Columns, str], csr_matrix] = {}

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
        columns = (left,), (right,)
        yield from self.spelling(columns)
        left_numbers, right_numbers = self.store.left.numbers(left), self.store.right.numbers(right)
        if left_numbers is not None and right_numbers is not None:
            yield "difference", relative_difference(left_numbers[self.pairs.left], right_numbers[self.pairs.right])
        else:
            yield from self.overlap(columns, "grams")
            yield from self.overlap(columns, "words")
            yield from self.found_anywhere(columns)

    def terms(self, side: int, columns: Columns, kind: str) -> csr_matrix:
        if (key := (side, columns, kind)) not in self.taken:
            self.taken[key] = self.tables[side].terms(columns, kind)[self.rows[side]]
        return self.taken[key]

    def overlap(self, columns: tuple[Columns, Columns], kind: str) -> Named:
        """Cosine, and the share of each side's rarity that the other covers."""
        rarity = self.vocabulary.rarity[kind]
        left, right = (self.terms(side, columns[side], kind) for side in (0, 1))
        weighted = [(terms, rarity[terms.indices].astype(float)) for terms in (left.multiply(right), left, right)]
        shared, *totals = (row_sums(terms, weights) for terms, weights in weighted)
        dot, *squares = (row_sums(terms, weights * weights) for terms, weights in weighted)
        norms = np.sqrt(squares[0] * squares[1])
        filled = np.where(norms > 0, 1, np.nan)
        yield f"{kind} cosine", dot / norms
        yield f"{kind} left covered", filled * shared / totals[0]
        yield f"{kind} right covered", filled * shared / totals[1]
        if kind == "words":
            yield "shared rarity", filled * np.log1p(shared)

    def found_anywhere(self, columns: tuple[Columns, Columns]) -> Named:
        """The share of a cell that is somewhere in the other record, since sources file things differently."""
        rarity = self.vocabulary.rarity["grams"]
        for side, name in enumerate(("left", "right")):
            own = scale_terms(self.terms(side, columns[side], "grams"), rarity)
            other = self.terms(1 - side, self.whole[1 - side], "grams")
            yield f"{name} found", row_sums(own.multiply(other)) / row_sums(own)
            cells = self.tables[side].squeezed(columns[side])[self.rows[side]]
            records = self.tables[1 - side].squeezed(self.whole[1 - side])[self.rows[1 - side]]
            yield f"{name} found whole", np.where(cells != "", list(map(operator.contains, records, cells)), np.nan)

    def unexplained(self, columns: tuple[Columns, Columns]) -> Named:
        """How rare the words are that the other record lacks."""
        for side, name in enumerate(("left", "right")):
            own = self.terms(side, columns[side], "words")
            alone = own - own.multiply(self.terms(1 - side, self.whole[1 - side], "words"))
            alone = scale_terms(alone, self.vocabulary.rarity["words"])
            yield f"{name} rarest alone", row_maxima(alone)
            yield f"{name} alone", np.log1p(row_sums(alone))

    def numbers(self, columns: tuple[Columns, Columns]) -> Named:
        """Versions, sizes and years that agree or conflict."""
        own = [self.terms(side, columns[side], "numbers") for side in (0, 1)]
        found = [own[side].multiply(self.terms(1 - side, self.whole[1 - side], "numbers")) for side in (0, 1)]
        lacking = [1 - row_sums(found[side]) / row_sums(own[side]) for side in (0, 1)]
        yield "left numbers lacking", lacking[0]
        yield "right numbers lacking", lacking[1]
        yield "numbers conflict", np.minimum(*lacking)

    def spelling(self, columns: tuple[Columns, Columns]) -> Named:
        """Edit similarity, which sees order and survives a typo in a short value."""
        left, right = (self.tables[side].squeezed(columns[side])[self.rows[side]] for side in (0, 1))
        lengths = [np.fromiter(map(len, cells), int) for cells in (left, right)]
        filled = np.where(np.minimum(*lengths) > 0, 1, np.nan)
        yield "edit similarity", filled * process.cpdist(left, right, scorer=fuzz.ratio) / 100
        yield "equal", filled * (left == right)
        yield "cut short", filled * (process.cpdist(left, right, scorer=Prefix.similarity) == np.minimum(*lengths))
        yield "edits", filled * process.cpdist(left, right, scorer=OSA.distance, score_cutoff=MAX_EDITS)
        values = scale_terms(self.terms(0, columns[0], "values"), self.vocabulary.rarity["values"])
        yield "value rarity", filled * (left == right) * row_sums(values)


def _named(prefix: str, *groups: Named) -> Named:
    return ((f"{prefix}: {name}", values) for group in groups for name, values in group)
