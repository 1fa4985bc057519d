"""Comparison features of pairs. A comparison with a blank is missing (NaN), never agreement."""

import operator
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process
from scipy.sparse import csr_matrix

from verl_puer.compact.order import order_features
from verl_puer.roles import Floats
from verl_puer.tables import Table, View
from verl_puer.tables.align import Alignment, Columns, main_columns
from verl_puer.tables.formats import NUMBERS
from verl_puer.tables.numbers import relative_difference
from verl_puer.tables.text import squeeze, texts
from verl_puer.tables.vectors import CHUNK, Vocabulary, row_maxima, row_sums, scale_terms, term_matrix

Features = Iterator[tuple[str, Floats]]

_CODE = re.compile(r"(?=.*\d).{4,}")
_NO_CODES = frozenset[str]()  # one object for every row without any
MAX_CODES = 8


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
        self.tables = view.left, view.right
        self.rows = pairs["left"].to_numpy(), pairs["right"].to_numpy()
        self.main = main_columns(view, alignment)
        self.alignment = alignment
        self.whole = tuple(view.left.columns), tuple(view.right.columns)
        self.vocabulary = vocabulary
        self.taken: dict[tuple[int, Columns, str], csr_matrix] = {}

    def features(self) -> Features:
        yield from _named("record", self.overlap(self.whole, "grams"), self.overlap(self.whole, "words"))
        yield from _named("main", self.unexplained(self.main), self.numbers(self.main), self.codes(self.main))
        yield from _named("record", self.codes(self.whole), self.near_codes())
        for at, (left, right) in enumerate(self.alignment):
            columns = (left,), (right,)
            yield from _named(f"column{at}", self.spelling(columns))
            values = self.tables[0].numbers(left), self.tables[1].numbers(right)
            if values[0] is not None and values[1] is not None:
                yield f"column{at}: difference", relative_difference(values[0][self.rows[0]], values[1][self.rows[1]])
            else:
                parts = self.overlap(columns, "grams"), self.overlap(columns, "words"), self.found_anywhere(columns)
                yield from _named(f"column{at}", *parts)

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
            cells = _squeezed(self.tables[side], columns[side])[self.rows[side]]
            records = _squeezed(self.tables[1 - side], self.whole[1 - side])[self.rows[1 - side]]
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

    def codes(self, columns: tuple[Columns, Columns]) -> Features:
        """Whether identifiers such as model numbers appear in the other record, however they are punctuated."""
        shares, longest = [], []
        for side in (0, 1):
            codes = _codes(self.tables[side], columns[side])
            haystacks = _squeezed(self.tables[1 - side], self.whole[1 - side])
            found = [
                [len(code) for code in codes[own] if code in haystacks[other]]
                for own, other in zip(self.rows[side].tolist(), self.rows[1 - side].tolist(), strict=True)
            ]
            total = np.array([sum(map(len, codes[own])) for own in self.rows[side].tolist()])
            shares.append(np.array([sum(lengths) for lengths in found]) / total)
            longest.append(np.array([max(lengths, default=0) for lengths in found]))
        yield "left codes found", shares[0]
        yield "right codes found", shares[1]
        yield "either's codes found", np.fmax(*shares)
        yield "longest code found", np.minimum(np.maximum(*longest), 10)

    def near_codes(self) -> Features:
        """Codes that nearly agree: sibling products differ in just such a way."""
        left, right = (_codes(self.tables[side], self.whole[side]) for side in (0, 1))
        rows = enumerate(zip(self.rows[0].tolist(), self.rows[1].tolist(), strict=True))
        crossed = [(at, a, b) for at, (i, j) in rows for a in left[i] - right[j] for b in right[j] - left[i]]
        near, nested = np.zeros((2, len(self.rows[0])))
        if crossed:
            at, a, b = zip(*crossed, strict=True)
            similarity = process.cpdist(a, b, scorer=fuzz.ratio, score_cutoff=50) / 100
            inside = np.array([x in y or y in x for x, y in zip(a, b, strict=True)])
            np.maximum.at(near, np.array(at), similarity * ~inside)
            np.maximum.at(nested, np.array(at), similarity * inside)
        yield "codes nearly equal", near
        yield "codes nested", nested

    def spelling(self, columns: tuple[Columns, Columns]) -> Features:
        """Edit similarity, which sees order and survives a typo in a short value."""
        left, right = (_squeezed(self.tables[side], columns[side])[self.rows[side]] for side in (0, 1))
        filled = np.where((left != "") & (right != ""), 1, np.nan)
        yield "edit similarity", filled * process.cpdist(left, right, scorer=fuzz.ratio) / 100
        yield "equal", filled * (left == right)


def _named(prefix: str, *groups: Features) -> Features:
    return ((f"{prefix}: {name}", values) for group in groups for name, values in group)


def _squeezed(table: Table, columns: Columns) -> np.ndarray:
    return table.remember(("squeezed", columns), lambda: np.array(list(map(squeeze, texts(table, columns))), object))


def _codes(table: Table, columns: Columns) -> list[frozenset[str]]:
    def find() -> list[frozenset[str]]:
        worded = [texts(table, (name,)) for name in columns if table.format(name) not in NUMBERS]
        rows = (" ".join(cells).split() for cells in zip([""] * len(table), *worded, strict=True))
        codes = (frozenset(islice(filter(_CODE.fullmatch, map(squeeze, tokens)), MAX_CODES)) for tokens in rows)
        return [found or _NO_CODES for found in codes]

    return table.remember(("codes", columns), find)
