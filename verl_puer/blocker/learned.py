"""What the Blocker learns from matches: which n-grams they keep, and how much each column counts."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize

from verl_puer.data.numbers import relative_difference
from verl_puer.data.pairs import Floats, Pairs
from verl_puer.data.table import Columns
from verl_puer.features.cache import Features, weighted_sum
from verl_puer.features.overlap import own_weight, shared_weight
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.terms import DIMENSIONS
from verl_puer.features.vectors import Vocabulary

MAX_COLUMNS = 6
SMOOTHING = 4  # how many sightings the usual rate is worth
START_WEIGHT, MAX_WEIGHT, SHRINKAGE = 10.0, 60.0, 0.05


@dataclass(frozen=True, eq=False)
class Metric:
    """A weighted mean of similarities: of the whole record, of the main column, and of the other aligned columns."""

    vocabulary: Vocabulary
    terms: list[int]
    rates: list[float]  # how often a known match's other record has each term too, against the usual rate
    blanks: list[float]  # what stands in for each similarity where a value is missing
    weights: list[float]

    @classmethod
    def start(cls, store: FeatureStore, known: Pairs) -> Self:
        """Count n-grams in the known matches. Confirmed ones would favour a shop's boilerplate, which they share."""
        left = store.left.terms(store.left.all_columns, "grams")[known.left]
        right = store.right.terms(store.right.all_columns, "grams")[known.right]
        terms, seen = np.unique(np.r_[left.indices, right.indices], return_counts=True)
        shared = 2 * np.bincount(left.multiply(right).tocsr().indices, minlength=DIMENSIONS)[terms]
        usual = (shared.sum() + 1) / (seen.sum() + 2)
        rates = (shared / usual + SMOOTHING) / (seen + SMOOTHING)
        return cls(store.vocabulary(), terms.tolist(), rates.tolist(), [], [])

    def fit(self, store: FeatureStore, matches: Pairs, pool: Pairs) -> Self:
        """Learn the weights by InfoNCE: each match against its left record's pairs in `pool` that are not matches."""
        pairs = Pairs.concat(matches, pool[np.isin(pool.left, matches.left)].without(matches))
        parts = self._parts(store, pairs)
        blanks = np.ma.masked_invalid(parts).mean(axis=1).filled(0)
        parts, lists = np.where(np.isnan(parts), blanks[:, None], parts), pd.factorize(pairs.left)[0]
        # Only the whole record and the main column count at first, and they never drop out.
        is_match, start = np.arange(len(pairs)) < len(matches), START_WEIGHT * (np.arange(len(parts)) < 2)

        def loss(weights: Floats) -> tuple[float, Floats]:
            odds = np.exp(np.einsum("ij,i->j", parts, weights))
            total = odds + np.bincount(lists, odds * ~is_match)[lists]
            slope = np.where(is_match, odds / total - 1, odds * np.bincount(lists, is_match / total)[lists])
            value = -np.log(odds / total)[is_match].sum() + SHRINKAGE * ((weights - start) ** 2).sum()
            return value, np.einsum("ij,j->i", parts, slope) + 2 * SHRINKAGE * (weights - start)

        weights = minimize(loss, start, jac=True, bounds=[(1 if first else 0, MAX_WEIGHT) for first in start]).x
        return replace(self, blanks=blanks.tolist(), weights=(weights / weights.sum()).round(4).tolist())

    def similarity(self, store: FeatureStore, pairs: Pairs) -> Floats:
        parts = self._parts(store, pairs)
        return weighted_sum(np.where(np.isnan(parts), np.array(self.blanks)[:, None], parts), self.weights)

    @cached_property
    def _identity(self) -> tuple[str, int]:
        return self.vocabulary.digest, hash((*self.terms, *self.rates))

    @cached_property
    def _squared_worth(self) -> NDArray[np.float32]:
        worth = self.vocabulary.rarity["grams"].copy()
        worth[self.terms] *= self.rates
        return worth**2

    def _parts(self, store: FeatureStore, pairs: Pairs) -> Floats:
        """Return a row for each similarity."""
        features = store.for_pairs(("metric", self._identity), pairs, partial(self._compare, store))
        return features.values.T.astype(float, copy=False)

    def _compare(self, store: FeatureStore, pairs: Pairs) -> Features:
        link = store.link
        parts = {"record": self._cosine(store, pairs, link.all_columns)}
        is_all = link.main_columns == link.all_columns
        parts["main"] = parts["record"] if is_all else self._cosine(store, pairs, link.main_columns)
        for a, b in link.alignment[1:MAX_COLUMNS]:
            field, left, right = f"{a!r}={b!r}", store.left.numbers(a), store.right.numbers(b)
            if left is None or right is None:
                both = store.left.filled(a)[pairs.left] & store.right.filled(b)[pairs.right]
                parts[field] = np.where(both, self._cosine(store, pairs, ((a,), (b,))), np.nan)
            else:
                gap = relative_difference(left[pairs.left], right[pairs.right])
                parts |= {f"{field}: near": 1 - np.minimum(gap, 1), f"{field}: equal": 1 - np.sign(gap)}
        return Features.of(parts, np.float64)

    def _cosine(self, store: FeatureStore, pairs: Pairs, columns: tuple[Columns, Columns]) -> Floats:
        sides = list(zip(store.sides, columns, pairs.ends, strict=True))
        left, right = (table.terms(names, "grams") for table, names, _ in sides)
        shared, _ = shared_weight(left, right, pairs, self._squared_worth)
        lengths = np.prod([self._lengths(table, names)[rows] for table, names, rows in sides], axis=0)
        return shared / np.maximum(lengths, 1e-30)

    def _lengths(self, table: TableFeatures, columns: Columns) -> Floats:
        def measure() -> Floats:
            return np.sqrt(own_weight(table.terms(columns, "grams"), self._squared_worth)[0])

        return table.cache.get_or_compute(("lengths", columns, self._identity), measure)
