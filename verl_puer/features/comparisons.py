"""Comparison features of pairs. A comparison with a blank is missing (NaN), never agreement."""

import operator
from collections.abc import Iterator

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process
from scipy.sparse import csr_matrix

from verl_puer.features.codes import found_codes, near_codes
from verl_puer.features.order import order_features
from verl_puer.data.pairs import Floats
from verl_puer.tables import View
from verl_puer.readers.alignment import Alignment, Columns, main_columns
from verl_puer.data.numbers import relative_difference
from verl_puer.features.text import squeezed
from verl_puer.features.vectors import CHUNK, Vocabulary, row_maxima, row_sums, scale_terms, term_matrix

Features = Iterator[tuple[str, Floats]]


def compare(view: View, pairs: pd.DataFrame, vocabulary: Vocabulary, alignment: Alignment) -> pd.DataFrame:
    """Return one row of features for each pair."""
    chunks = (pairs.iloc[at : at + CHUNK] for at in range(0, len(pairs), CHUNK))
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = [dict(_features(view, chunk, vocabulary, alignment)) for chunk in chunks]
    values = np.vstack([np.array(list(part.values()), np.float32).T for part in parts])
    return pd.DataFrame(values, columns=pd.Index(parts[0], object), copy=False)


def _features(view: View, pairs: pd.DataFrame, vocabulary: Vocabulary, alignment: Alignment) -> Features:
    yield from _Comparison(view, pairs, vocabulary, alignment).features()
    # Where columns tell the parts of a record apart, word order adds nothing.
    if len(alignment) <= 1:
        yield from _named("order", order_features(view, pairs, main_columns(view, alignment), vocabulary))


class _Comparison:
    def __init__(self, view: View, pairs: pd.DataFrame, vocabulary: Vocabulary, alignment: Alignment) -> None:
        self.view, self.tables = view, view.tables
        self.rows = pairs["left"].to_numpy(), pairs["right"].to_numpy()
        self.main = main_columns(view, alignment)
        self.alignment = alignment
        self.whole = tuple(view.left.columns), tuple(view.right.columns)
        self.vocabulary = vocabulary
        self.taken: dict[tuple[int, Columns, str], csr_matrix] = {}

    def features(self) -> Features:
        yield from _named("record", self.overlap(self.whole, "grams"), self.overlap(self.whole, "words"))
        yield from _named(
            "main", self.unexplained(self.main), self.numbers(self.main), found_codes(self.view, self.rows, self.main)
        )
        yield from _named("record", found_codes(self.view, self.rows, self.whole), near_codes(self.view, self.rows))
        for left, right in self.alignment:
            columns, field = ((left,), (right,)), f"{left!r}={right!r}"
            yield from _named(field, self.spelling(columns))
            values = self.tables[0].numbers(left), self.tables[1].numbers(right)
            if values[0] is not None and values[1] is not None:
                yield f"{field}: difference", relative_difference(values[0][self.rows[0]], values[1][self.rows[1]])
            else:
                parts = self.overlap(columns, "grams"), self.overlap(columns, "words"), self.found_anywhere(columns)
                yield from _named(field, *parts)

    def terms(self, side: int, columns: Columns, kind: str) -> csr_matrix:
        if (key := (side, columns, kind)) not in self.taken:
            self.taken[key] = term_matrix(self.tables[side], columns, kind)[self.rows[side]]
        return self.taken[key]

    def overlap(self, columns: tuple[Columns, Columns], kind: str) -> Features:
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

    def found_anywhere(self, columns: tuple[Columns, Columns]) -> Features:
        """The share of a cell that is somewhere in the other record, since sources file things differently."""
        rarity = self.vocabulary.rarity["grams"]
        for side, name in enumerate(("left", "right")):
            own = scale_terms(self.terms(side, columns[side], "grams"), rarity)
            other = self.terms(1 - side, self.whole[1 - side], "grams")
            yield f"{name} found", row_sums(own.multiply(other)) / row_sums(own)
            cells = squeezed(self.tables[side], columns[side])[self.rows[side]]
            records = squeezed(self.tables[1 - side], self.whole[1 - side])[self.rows[1 - side]]
            yield f"{name} found whole", np.where(cells != "", list(map(operator.contains, records, cells)), np.nan)

    def unexplained(self, columns: tuple[Columns, Columns]) -> Features:
        """How rare the words are that the other record lacks."""
        for side, name in enumerate(("left", "right")):
            own = self.terms(side, columns[side], "words")
            alone = own - own.multiply(self.terms(1 - side, self.whole[1 - side], "words"))
            alone = scale_terms(alone, self.vocabulary.rarity["words"])
            yield f"{name} rarest alone", row_maxima(alone)
            yield f"{name} alone", np.log1p(row_sums(alone))

    def numbers(self, columns: tuple[Columns, Columns]) -> Features:
        """Versions, sizes and years that agree or conflict."""
        own = [self.terms(side, columns[side], "numbers") for side in (0, 1)]
        found = [own[side].multiply(self.terms(1 - side, self.whole[1 - side], "numbers")) for side in (0, 1)]
        lacking = [1 - row_sums(found[side]) / row_sums(own[side]) for side in (0, 1)]
        yield "left numbers lacking", lacking[0]
        yield "right numbers lacking", lacking[1]
        yield "numbers conflict", np.minimum(*lacking)

    def spelling(self, columns: tuple[Columns, Columns]) -> Features:
        """Edit similarity, which sees order and survives a typo in a short value."""
        left, right = (squeezed(self.tables[side], columns[side])[self.rows[side]] for side in (0, 1))
        filled = np.where((left != "") & (right != ""), 1, np.nan)
        yield "edit similarity", filled * process.cpdist(left, right, scorer=fuzz.ratio) / 100
        yield "equal", filled * (left == right)


def _named(prefix: str, *groups: Features) -> Features:
    return ((f"{prefix}: {name}", values) for group in groups for name, values in group)
