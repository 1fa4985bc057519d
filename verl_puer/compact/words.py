"""Learns which words matter: a word that matches nearly always share speaks against a pair that does not share it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from verl_puer.roles import Floats
from verl_puer.tables import View
from verl_puer.tables.align import Alignment, main_columns
from verl_puer.tables.graph import SIDES
from verl_puer.tables.vectors import Vocabulary, row_sums, term_matrix

# How many sightings the broader estimate is worth, when a word has few of its own.
SMOOTHING = 2


@dataclass(frozen=True)
class Words:
    """For each pair and side, the words of the main column: those that the other record has, and those it lacks."""

    shared: tuple[csr_matrix, ...]
    alone: tuple[csr_matrix, ...]

    @classmethod
    def of(cls, view: View, pairs: pd.DataFrame, alignment: Alignment) -> Self:
        tables, rows = (view.left, view.right), [pairs[side].to_numpy() for side in SIDES]
        own = [
            term_matrix(t, c, "words")[r] for t, c, r in zip(tables, main_columns(view, alignment), rows, strict=True)
        ]
        whole = [term_matrix(table, tuple(table.columns), "words")[r] for table, r in zip(tables, rows, strict=True)]
        shared = own[0].multiply(whole[1]), own[1].multiply(whole[0])
        return cls(shared, (own[0] - shared[0], own[1] - shared[1]))

    def count(self) -> pd.DataFrame:
        """Return how often each word is shared and alone on each side. The pairs should be matches."""
        names = "left shared", "right shared", "left alone", "right alone"
        counts = [pd.Series(matrix.indices).value_counts() for matrix in (*self.shared, *self.alone)]
        return pd.concat(counts, axis=1, keys=names).fillna(0).sort_index()

    def features(self, counts: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
        """Weigh the words by `counts`, which must come from other records than these."""
        either_shared, either = counts[["left shared", "right shared"]].sum(axis=1), counts.sum(axis=1)
        features = {}
        for side, shared, alone in zip(SIDES, self.shared, self.alone, strict=True):
            hits = counts[f"{side} shared"]
            seen = hits + counts[f"{side} alone"]
            usual = (hits.sum() + 1) / (seen.sum() + 2)
            pooled = (either_shared + SMOOTHING * usual) / (either + SMOOTHING)
            rate = np.full(alone.shape[1], usual, np.float32)
            rate[counts.index] = (hits + SMOOTHING * pooled) / (seen + SMOOTHING)

            surprise = csr_matrix((-np.log1p(-rate[alone.indices]), alone.indices, alone.indptr), alone.shape)
            worth: Floats = rate * vocabulary.rarity["words"]
            found = shared @ worth
            features[f"words: {side} surprise"] = np.sqrt(row_sums(surprise))
            features[f"words: {side} greatest surprise"] = surprise.max(axis=1).toarray().ravel()
            features[f"words: {side} expected covered"] = found / np.maximum(found + alone @ worth, 1e-6)
        return pd.DataFrame(features, dtype=np.float32)
