"""Learns from a review where the other roles go wrong: a Gaussian process on the error of their log-odds.

A hundred answers are lost among thousands of pseudo-labels, but they are the only unbiased view of the doubtful
pairs. Pairs that resemble each other, in their evidence, their features or their words, are taken to share an error.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from verl_puer.features.comparisons import compare
from verl_puer.compact.words import Words
from verl_puer.roles import Floats, Pairs, Rows
from verl_puer.tables import View
from verl_puer.readers.alignment import Alignment
from verl_puer.data.table import Remembering
from verl_puer.features.vectors import CHUNK, DIMENSIONS, Vocabulary, unit_rows

STATE = "corrector.json"
# No review would lift a pair below the first. Pairs above the second set the features' scales.
HOPELESS, PLAUSIBLE = 0.005, 0.05
# These bound the time, which grows with their cubes.
MAX_ANSWERS, POOL = 2000, 1200
NEWTON_STEPS = 20


@dataclass(frozen=True)
class _Points:
    """Pairs, as the kernel sees them."""

    log_odds: Floats
    evidence: Floats
    features: Floats
    words: csr_matrix

    def covariance(self, other: "_Points") -> Floats:
        evidence, features = self.evidence @ other.evidence.T, self.features @ other.features.T
        lengths = [(points.evidence**2).sum(axis=1) + (points.features**2).sum(axis=1) for points in (self, other)]
        nearness = np.exp(evidence + features - np.add.outer(*lengths) / 2)
        # Only the other's words can be shared, and leaving out the rest spares a pass over every hashed term.
        terms = np.unique(other.words.indices)
        own, theirs = (_only(points.words, terms) for points in (self, other))
        line = 1 + 0.1 * np.outer(self.log_odds, other.log_odds)
        return line + 2.5 * evidence + 2.5 * features + nearness + (own @ theirs.T).toarray()


@dataclass(frozen=True)
class _Space:
    alignment: Alignment
    vocabulary: Vocabulary
    names: list[str]  # of the features
    scales: list[list[list[float]]]  # for the evidence and for the features: mean, deviation and share missing

    @classmethod
    def fit(cls, view: View, pairs: pd.DataFrame, alignment: Alignment) -> Self:
        plausible = pairs[pairs["probability"] >= min(PLAUSIBLE, pairs["probability"].max())].head(CHUNK)
        vocabulary = Vocabulary.fit(view)
        names = list(compare(view, plausible.head(1), vocabulary, alignment).columns)
        parts = map(np.ma.masked_invalid, cls(alignment, vocabulary, names, [])._raw(view, plausible))
        scales = [
            [part.mean(axis=0).filled(0), part.std(axis=0).filled(0).clip(0.05), np.ma.getmaskarray(part).mean(axis=0)]
            for part in parts
        ]
        return cls(alignment, vocabulary, names, [np.array(scale).tolist() for scale in scales])

    def points(self, view: View, pairs: pd.DataFrame) -> _Points:
        evidence, features = (
            np.c_[np.nan_to_num((raw - mean) / deviation).clip(-3, 3), np.isnan(raw) - np.array(missing)]
            / raw.shape[1] ** 0.5
            for raw, (mean, deviation, missing) in zip(self._raw(view, pairs), self.scales, strict=True)
        )
        words = Words.of(view, pairs, self.alignment)
        both = [unit_rows(left + right) for left, right in (words.shared, words.alone)]
        return _Points(_log_odds(pairs, "calibrated").clip(-6, 6), evidence, features, hstack(both, format="csr"))

    def _raw(self, view: View, pairs: pd.DataFrame) -> tuple[Floats, Floats]:
        score, rivals = pairs["score"].to_numpy()[:, None], pairs[["left_rival", "right_rival"]].to_numpy()
        own = np.c_[score, pairs["picked"].fillna(pairs["score"]), pairs["similarity"]]
        # A rival that scores well may itself be spoken for, which only its probability shows.
        chances = pairs[["left_chance", "right_chance"]].to_numpy().clip(0)
        behind = chances > pairs[["calibrated"]].to_numpy()
        evidence = np.c_[own, np.tanh((score - rivals) / 2), rivals.clip(-6, 6), chances, behind]
        return evidence, compare(view, pairs, self.vocabulary, self.alignment)[self.names].to_numpy(float)


@dataclass(frozen=True)
class CompactCorrector(Remembering):
    alignment: Alignment

    @property
    def settings(self) -> object:
        return self.alignment

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        view, pairs = examples.views[0], examples.frame
        space, answered = _Space.fit(view, pairs, self.alignment), pairs.dropna(subset="label").head(MAX_ANSWERS)
        points = space.points(view, answered)
        with threadpool_limits(1):
            weights = _weights(points.covariance(points), answered)
        words = [part.tolist() for part in (points.words.data, points.words.indices, points.words.indptr)]
        dense = [part.tolist() for part in (points.log_odds, points.evidence, points.features)]
        state = {"names": space.names, "scales": space.scales, "weights": weights.tolist(), "dense": dense}
        (out / STATE).write_text(json.dumps(state | {"words": words}))
        space.vocabulary.save(out)
        return out

    def predict(self, model: Path, items: Pairs) -> Floats:
        space, answered, weights = self.remember_last(model, lambda: self._load(model))
        probability = items.frame["probability"].to_numpy(copy=True)
        open_ = np.flatnonzero(probability > HOPELESS)
        with threadpool_limits(1):
            for rows in (open_[at : at + CHUNK] for at in range(0, len(open_), CHUNK)):
                pairs = items.frame.iloc[rows]
                error = space.points(items.views[0], pairs).covariance(answered) @ weights
                probability[rows] = expit(_log_odds(pairs) + error.round(9))
        return probability

    def choose(self, items: Pairs, count: int) -> Rows:
        """Take, one by one, the answer that would most reduce the uncertainty of the doubtful pairs together."""
        view, pairs = items.views[0], items.frame.reset_index(drop=True)
        doubt = pairs["probability"] * (1 - pairs["probability"])
        answered = pairs.index[pairs["label"].notna()][:POOL]
        ranked = doubt[pairs["label"].isna()].nlargest(max(POOL, count)).index.to_numpy()
        if not len(pool := ranked[:POOL]):
            return ranked
        rows = np.r_[pool, answered]
        points = _Space.fit(view, pairs, self.alignment).points(view, pairs.iloc[rows])
        covariance, size = points.covariance(points), len(pool)
        # The answers so far move the other pairs' chances, and narrow what is left to learn.
        error = covariance[:, size:] @ _weights(covariance[size:, size:], pairs.iloc[answered])
        chance = expit(_log_odds(pairs.iloc[rows]) + error)
        worth = chance * (1 - chance)
        told = np.sqrt(worth[size:])[:, None] * covariance[size:]
        inner = np.eye(len(answered)) + told[:, size:] * np.sqrt(worth[size:])
        covariance = covariance[:size, :size] - told[:, :size].T @ np.linalg.solve(inner, told[:, :size])
        worth, chosen = worth[:size], list[int]()
        for _ in range(min(count, size)):
            shrinkage = worth / (1 + worth * covariance.diagonal())
            gain = np.einsum("ij,ij,j->i", covariance, covariance, worth) * shrinkage
            gain[chosen] = -1
            chosen.append(best := int(gain.round(9).argmax()))
            covariance -= np.outer(covariance[best] * shrinkage[best], covariance[best])
        return np.r_[pool[chosen], ranked[POOL:]]

    def _load(self, model: Path) -> tuple[_Space, _Points, Floats]:
        state = json.loads((model / STATE).read_text())
        words = csr_matrix(tuple(state["words"]), (len(state["weights"]), 2 * DIMENSIONS), np.float32)
        log_odds, evidence, features = map(np.array, state["dense"])
        points = _Points(log_odds, evidence, features, words)
        space = _Space(self.alignment, Vocabulary.load(model), state["names"], state["scales"])
        return space, points, np.array(state["weights"])


def _weights(covariance: Floats, answered: pd.DataFrame) -> Floats:
    """Return each answer's weight in the likeliest error, by Newton's method."""
    start, weights = _log_odds(answered).clip(-6, 6), np.zeros(len(answered))
    for _ in range(NEWTON_STEPS):
        error = covariance @ weights
        chance = expit(start + error)
        # With a floor on the curvature, no step overshoots.
        curvature = np.maximum(chance * (1 - chance), 0.15)
        target = curvature * error + answered["label"].to_numpy() - chance
        weights = np.linalg.solve(np.eye(len(answered)) + curvature[:, None] * covariance, target)
    return weights


def _only(words: csr_matrix, terms: Rows) -> csr_matrix:
    places = pd.Index(terms).get_indexer(words.indices)
    return csr_matrix((words.data * (places >= 0), places.clip(0), words.indptr), (words.shape[0], len(terms) + 1))


def _log_odds(pairs: pd.DataFrame, column: str = "probability") -> Floats:
    return logit(pairs[column].to_numpy().clip(1e-9, 1 - 1e-9))
