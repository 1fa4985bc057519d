"""Learns which words matter: a word that matches nearly always share speaks against a pair that does not share it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from verl_puer.data.pairs import SIDE_NAMES, Flags, Floats, Pairs, Rows
from verl_puer.features.cache import Features
from verl_puer.features.overlap import shared_terms
from verl_puer.features.store import FeatureStore
from verl_puer.features.vectors import Vocabulary, row_maxima, row_sums

# How many sightings the broader estimate is worth, when a word has few of its own.
SMOOTHING = 2


@dataclass(frozen=True)
class Words:
    """For each pair and side, the words of the main column: those that the other record has, and those it lacks."""

    shared: tuple[csr_matrix, ...]
    alone: tuple[csr_matrix, ...]

    @classmethod
    def of(cls, store: FeatureStore, pairs: Pairs) -> Self:
        sides = list(zip(store.sides, store.link.main_columns, pairs.ends, strict=True))
        own = [table.terms(main, "words")[rows] for table, main, rows in sides]
        left, right = (table.terms(table.all_columns, "words") for table in store.sides)
        both = shared_terms(left, right, pairs)
        shared = own[0].multiply(both), own[1].multiply(both)
        return cls(shared, (own[0] - shared[0], own[1] - shared[1]))

    def count(self, labels: Flags) -> pd.DataFrame:
        """Return how often each word is shared and alone on each side, in matches and in other pairs."""
        counts = {
            f"{kind} {side} {state}": pd.Series(matrix[rows].indices).value_counts()
            for kind, rows in (("match", labels), ("other", ~labels))
            for state, matrices in (("shared", self.shared), ("alone", self.alone))
            for side, matrix in zip(SIDE_NAMES, matrices, strict=True)
        }
        return pd.concat(counts, axis=1).fillna(0).sort_index()

    def features(self, rates: list["Rates"], folds: Rows, vocabulary: Vocabulary) -> Features:
        """Weigh each pair's words by the `rates` of its fold, which must come from other records than these."""

        def look_up(side: str, words: csr_matrix) -> Floats:
            found, owners = np.zeros((2, words.nnz)), np.repeat(folds, np.diff(words.indptr))
            for fold, own in enumerate(rates):
                found[:, owners == fold] = own.of(side, words.indices[owners == fold])
            return found

        features = {}
        for side, shared, alone in zip(SIDE_NAMES, self.shared, self.alone, strict=True):
            (kept, kept_by_others), (lost, lost_by_others) = (look_up(side, terms) for terms in (shared, alone))
            surprise = csr_matrix((-np.log1p(-lost), alone.indices, alone.indptr), alone.shape)
            rarity = vocabulary.rarity["words"]
            found = row_sums(shared, kept * rarity[shared.indices])
            missed = row_sums(alone, lost * rarity[alone.indices])
            support = row_sums(shared, np.log(kept / kept_by_others))
            objection = row_sums(alone, np.log((1 - lost_by_others) / (1 - lost)))
            features[f"{side} surprise"] = np.sqrt(row_sums(surprise))
            features[f"{side} greatest surprise"] = row_maxima(surprise)
            features[f"{side} covered"] = found / np.maximum(found + missed, 1e-6)
            features[f"{side} for"] = np.sqrt(np.maximum(support, 0))
            features[f"{side} against"] = np.sqrt(np.maximum(objection, 0))
        # A word that one record lacks may be an omission. When each lacks one, they contradict each other.
        for name, either in (("surprise", np.minimum), ("greatest surprise", np.minimum), ("covered", np.maximum)):
            features[f"both {name}"] = either(features[f"left {name}"], features[f"right {name}"])
        return Features.of(features)


class Rates:
    """How often the other record has each word, in matches and in other pairs."""

    def __init__(self, counts: pd.DataFrame) -> None:
        self.terms = counts.index.astype(np.int32)
        self.rates = {
            side: np.array([_share_rates(counts, kind, side) for kind in ("match", "other")]) for side in SIDE_NAMES
        }

    def of(self, side: str, words: NDArray[np.int32]) -> Floats:
        """Return both rates of each word."""
        return self.rates[side][:, self.terms.get_indexer(words)]


def _share_rates(counts: pd.DataFrame, kind: str, side: str) -> Floats:
    """A word's rate leans on both sides' counts, and those on the usual rate, which comes last, for unseen words."""
    hits = counts[f"{kind} {side} shared"]
    seen = hits + counts[f"{kind} {side} alone"]
    usual = (hits.sum() + 1) / (seen.sum() + 2)
    both = counts.filter(like=kind)
    pooled = (both.filter(like="shared").sum(axis=1) + SMOOTHING * usual) / (both.sum(axis=1) + SMOOTHING)
    return np.r_[(hits + SMOOTHING * pooled) / (seen + SMOOTHING), usual]
