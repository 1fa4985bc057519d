"""What the sparse view learns from matches: which n-grams they keep, and how much each column counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize

from verl_puer.data.pairs import Floats
from verl_puer.tables import Table, View
from verl_puer.readers.alignment import Alignment, Columns, main_columns
from verl_puer.data.pairs import among
from verl_puer.data.numbers import relative_difference
from verl_puer.data.table import Remembering
from verl_puer.features.vectors import CHUNK, DIMENSIONS, Vocabulary, row_sums, term_matrix

MAX_COLUMNS = 6
SMOOTHING = 4  # how many sightings the usual rate is worth
START_WEIGHT, MAX_WEIGHT, SHRINKAGE = 10.0, 60.0, 0.05


@dataclass(frozen=True)
class Metric(Remembering):
    """A weighted mean of similarities: of the whole record, of the main column, and of the other aligned columns."""

    terms: list[int]
    rates: list[float]  # how often a known match's other record has each term too, against the usual rate
    blanks: list[float]  # what stands in for each similarity where a value is missing
    weights: list[float]

    @classmethod
    def start(cls, view: View, known: pd.DataFrame) -> Self:
        """Count n-grams in the known matches. Confirmed ones would favour a shop's boilerplate, which they share."""
        left = term_matrix(view.left, tuple(view.left.columns), "grams")[known["left"]]
        right = term_matrix(view.right, tuple(view.right.columns), "grams")[known["right"]]
        terms, seen = np.unique(np.r_[left.indices, right.indices], return_counts=True)
        shared = 2 * np.bincount(left.multiply(right).tocsr().indices, minlength=DIMENSIONS)[terms]
        usual = (shared.sum() + 1) / (seen.sum() + 2)
        return cls(terms.tolist(), ((shared / usual + SMOOTHING) / (seen + SMOOTHING)).tolist(), [], [])

    def fit(
        self, view: View, matches: pd.DataFrame, pool: pd.DataFrame, vocabulary: Vocabulary, alignment: Alignment
    ) -> Self:
        """Learn the weights by InfoNCE: each match against its left record's pairs in `pool` that are not matches."""
        pairs = pd.concat(
            [matches[["left", "right"]], pool[pool["left"].isin(matches["left"]) & ~among(pool, matches)]]
        )
        parts = self._parts(view, pairs, vocabulary, alignment)
        blanks = np.ma.masked_invalid(parts).mean(axis=0).filled(0)
        parts, lists = np.where(np.isnan(parts), blanks, parts), pd.factorize(pairs["left"])[0]
        is_match, start = np.arange(len(pairs)) < len(matches), START_WEIGHT * (np.arange(parts.shape[1]) < 2)

        def loss(weights: Floats) -> tuple[float, Floats]:
            odds = np.exp(np.einsum("ij,j->i", parts, weights))
            total = odds + np.bincount(lists, odds * ~is_match)[lists]
            slope = np.where(is_match, odds / total - 1, odds * np.bincount(lists, is_match / total)[lists])
            value = -np.log(odds / total)[is_match].sum() + SHRINKAGE * ((weights - start) ** 2).sum()
            return value, np.einsum("i,ij->j", slope, parts) + 2 * SHRINKAGE * (weights - start)

        weights = minimize(loss, start, jac=True, bounds=[(1 if first else 0, MAX_WEIGHT) for first in start]).x
        return replace(self, blanks=blanks.tolist(), weights=(weights / weights.sum()).round(4).tolist())

    def similarity(self, view: View, pairs: pd.DataFrame, vocabulary: Vocabulary, alignment: Alignment) -> Floats:
        parts = self._parts(view, pairs, vocabulary, alignment)
        return np.einsum("ij,j->i", np.where(np.isnan(parts), self.blanks, parts), self.weights)

    def _parts(self, view: View, pairs: pd.DataFrame, vocabulary: Vocabulary, alignment: Alignment) -> Floats:
        def weigh() -> tuple[tuple[str, int], NDArray[np.float32]]:
            worth = vocabulary.rarity["grams"].copy()
            worth[self.terms] *= self.rates
            return (vocabulary.digest, hash((*self.terms, *self.rates))), worth**2

        identity, squares = self.remember(vocabulary.digest, weigh)

        def lengths(table: Table, names: Columns) -> Floats:
            def measure() -> Floats:
                terms = term_matrix(table, names, "grams")
                chunks = (terms[at : at + CHUNK] for at in range(0, len(table), CHUNK))
                return np.sqrt(np.concatenate([row_sums(chunk, squares[chunk.indices]) for chunk in chunks]))

            return table.remember(("lengths", names, identity), measure)

        def compute(new: pd.DataFrame) -> Floats:
            rows = new["left"].to_numpy(), new["right"].to_numpy()

            def cosine(columns: tuple[Columns, Columns]) -> Floats:
                sides = list(zip(view.tables, columns, rows, strict=True))
                left, right = (term_matrix(table, names, "grams")[used] for table, names, used in sides)
                shared = left.multiply(right)
                product = np.prod([lengths(table, names)[used] for table, names, used in sides], axis=0)
                return row_sums(shared, squares[shared.indices]) / np.maximum(product, 1e-30)

            whole, main = (tuple(view.left.columns), tuple(view.right.columns)), main_columns(view, alignment)
            parts = [cosine(whole)]
            parts.append(parts[0] if main == whole else cosine(main))
            for a, b in alignment[1:MAX_COLUMNS]:
                left, right = view.left.numbers(a), view.right.numbers(b)
                if left is None or right is None:
                    both = view.left.filled(a)[rows[0]] & view.right.filled(b)[rows[1]]
                    parts.append(np.where(both, cosine(((a,), (b,))), np.nan))
                else:
                    gap = relative_difference(left[rows[0]], right[rows[1]])
                    parts += [1 - np.minimum(gap, 1), 1 - np.sign(gap)]
            return np.column_stack(parts)

        return view.remember_pairs(("parts", identity, alignment), pairs, compute)
