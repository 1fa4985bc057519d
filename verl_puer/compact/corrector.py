"""Learns from a review where the other roles go wrong: a Gaussian process on the error of their log-odds.

A hundred answers are lost among thousands of pseudo-labels, but they are the only unbiased view of the doubtful
pairs. Pairs that resemble each other, in their evidence, their features or their words, are taken to share an error.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack
from scipy.special import expit, logit

from verl_puer.compact.words import Words
from verl_puer.data.pairs import Contested, Floats, Labels, Rows, SoftLabels
from verl_puer.features.comparisons import compare
from verl_puer.features.store import FeatureStore
from verl_puer.features.terms import DIMENSIONS
from verl_puer.features.vectors import CHUNK, Vocabulary, unit_rows
from verl_puer.parallel.workers import one_thread

STATE = "corrector.json"
# No review would lift a pair below the first probability. Pairs above the second set the features' scales.
MIN_CORRECTED, PLAUSIBLE = 0.005, 0.05
# These bound the time, which grows with their cubes.
MAX_ANSWERS, POOL = 2000, 1200
# The error's variance from a wrong slope of the log-odds, and from a wrong weight of the evidence or of the features.
SLOPE_VARIANCE, WEIGHT_VARIANCE = 0.1, 2.5
MAX_LOG_ODDS, MIN_DEVIATION, MAX_DEVIATIONS = 6, 0.05, 3
# With a floor on the curvature, no step overshoots.
NEWTON_STEPS, MIN_CURVATURE = 20, 0.15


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
        line = 1 + SLOPE_VARIANCE * np.outer(self.log_odds, other.log_odds)
        return line + WEIGHT_VARIANCE * evidence + WEIGHT_VARIANCE * features + nearness + (own @ theirs.T).toarray()


@dataclass(frozen=True)
class _Space:
    vocabulary: Vocabulary
    names: list[str]  # of the features
    scales: list[list[list[float]]]  # for the evidence and for the features: mean, deviation and share missing

    @classmethod
    def fit(cls, store: FeatureStore, pairs: Contested) -> Self:
        plausible = pairs[pairs.probability >= min(PLAUSIBLE, pairs.probability.max())][:CHUNK]
        features, scales = compare(store, plausible, store.vocabulary()), []
        for part in map(np.ma.masked_invalid, (_evidence(plausible), features.values.astype(float))):
            mean, deviation = part.mean(axis=0).filled(0), part.std(axis=0).filled(0).clip(MIN_DEVIATION)
            scales.append(np.array([mean, deviation, np.ma.getmaskarray(part).mean(axis=0)]).tolist())
        return cls(store.vocabulary(), features.names, scales)

    def points(self, store: FeatureStore, pairs: Contested) -> _Points:
        compared = compare(store, pairs, self.vocabulary).select(self.names).astype(float)
        evidence, features = map(_standardised, (_evidence(pairs), compared), self.scales)
        words = Words.of(store, pairs)
        both = [unit_rows(left + right) for left, right in (words.shared, words.alone)]
        return _Points(_bounded(_log_odds(pairs.calibrated)), evidence, features, hstack(both, format="csr"))


def _load(model: Path) -> tuple[_Space, _Points, Floats]:
    state = json.loads((model / STATE).read_text())
    words = csr_matrix(tuple(state["words"]), (len(state["weights"]), 2 * DIMENSIONS), np.float32)
    log_odds, evidence, features = map(np.array, state["dense"])
    space = _Space(Vocabulary.load(model), state["names"], state["scales"])
    return space, _Points(log_odds, evidence, features, words), np.array(state["weights"])


@dataclass(frozen=True)
class CompactCorrector:
    settings: object = None
    load: Callable[[Path], tuple[_Space, _Points, Floats]] = field(default_factory=lambda: lru_cache(1)(_load))

    def fit(self, store: FeatureStore, candidates: Contested, answers: SoftLabels, out: Path) -> Path:
        space, answered = _Space.fit(store, candidates), candidates[candidates.isin(answers)][:MAX_ANSWERS]
        points = space.points(store, answered)
        with one_thread():
            weights = _weights(
                points.covariance(points), answered.probability, answered.look_up(answers, answers.probability)
            )
        words = [part.tolist() for part in (points.words.data, points.words.indices, points.words.indptr)]
        dense = [part.tolist() for part in (points.log_odds, points.evidence, points.features)]
        state = {"names": space.names, "scales": space.scales, "weights": weights.tolist(), "dense": dense}
        (out / STATE).write_text(json.dumps(state | {"words": words}))
        space.vocabulary.save(out)
        return out

    def predict(self, model: Path, store: FeatureStore, pairs: Contested) -> Floats:
        space, answered, weights = self.load(model)
        probability = pairs.probability.copy()
        possible = np.flatnonzero(probability > MIN_CORRECTED)
        with one_thread():
            for rows in (possible[at : at + CHUNK] for at in range(0, len(possible), CHUNK)):
                error = space.points(store, pairs[rows]).covariance(answered) @ weights
                probability[rows] = expit(_log_odds(probability[rows]) + error.round(9))
        return probability

    def resemblance(self, store: FeatureStore, candidates: Contested, pairs: Contested) -> Floats:
        points = _Space.fit(store, candidates).points(store, pairs)
        return points.covariance(points)


def choose_questions(store: FeatureStore, pairs: Contested, answers: Labels, count: int) -> Rows:
    """Take, one by one, the pair whose answer would most reduce the uncertainty of the doubtful pairs together."""
    is_answered, doubt = pairs.isin(answers), pairs.probability * (1 - pairs.probability)
    answered, unanswered = np.flatnonzero(is_answered)[:POOL], np.flatnonzero(~is_answered)
    ranked = unanswered[np.argsort(-doubt[unanswered], kind="stable")][: max(POOL, count)]
    if not len(pool := ranked[:POOL]):
        return ranked
    shown, size = pairs[np.r_[pool, answered]], len(pool)
    points = _Space.fit(store, pairs).points(store, shown)
    covariance = points.covariance(points)
    # The answers so far move the other pairs' chances, and narrow what is left to learn.
    weights = _weights(
        covariance[size:, size:], shown.probability[size:], shown[size:].look_up(answers, answers.is_match)
    )
    chance = expit(_log_odds(shown.probability) + covariance[:, size:] @ weights)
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


def _evidence(pairs: Contested) -> Floats:
    score, rivals = pairs.matcher_logit, np.c_[pairs.left_rival, pairs.right_rival]
    picked = np.where(np.isnan(pairs.selector_logit), score, pairs.selector_logit)
    # A rival that scores well may itself be spoken for, which only its probability shows.
    chances = np.c_[pairs.left_rival_chance, pairs.right_rival_chance].clip(0)
    leads, behind = np.tanh((score[:, None] - rivals) / 2), chances > pairs.calibrated[:, None]
    return np.c_[score, picked, pairs.similarity, leads, _bounded(rivals), chances, behind]


def _standardised(raw: Floats, scale: list[list[float]]) -> Floats:
    """A missing value becomes the mean, with a flag of its own. A row's length does not grow with its width."""
    mean, deviation, missing = np.array(scale)
    standard = np.nan_to_num((raw - mean) / deviation).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    return np.c_[standard, np.isnan(raw) - missing] / raw.shape[1] ** 0.5


def _weights(covariance: Floats, probability: Floats, answers: Floats) -> Floats:
    """Return each answer's weight in the likeliest error, by Newton's method."""
    start, weights = _bounded(_log_odds(probability)), np.zeros(len(answers))
    for _ in range(NEWTON_STEPS):
        error = covariance @ weights
        chance = expit(start + error)
        curvature = np.maximum(chance * (1 - chance), MIN_CURVATURE)
        target = curvature * error + answers - chance
        weights = np.linalg.solve(np.eye(len(answers)) + curvature[:, None] * covariance, target)
    return weights


def _only(words: csr_matrix, terms: Rows) -> csr_matrix:
    places = pd.Index(terms).get_indexer(words.indices)
    return csr_matrix((words.data * (places >= 0), places.clip(0), words.indptr), (words.shape[0], len(terms) + 1))


def _log_odds(probability: Floats) -> Floats:
    return logit(probability.clip(1e-9, 1 - 1e-9))


def _bounded(log_odds: Floats) -> Floats:
    return log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
