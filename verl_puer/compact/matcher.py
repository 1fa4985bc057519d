"""The compact Matcher: a classifier on comparison features, cross-fitted over the left records."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from verl_puer.compact.classifier import MIN_MATCHES_FOR_TREES, Classifier
from verl_puer.compact.weighting import example_weights
from verl_puer.compact.words import Rates, Words
from verl_puer.data.pairs import Candidates, Examples, Floats, Labels, Pairs, Rows
from verl_puer.features.comparisons import compare
from verl_puer.features.store import Features, FeatureStore, Views
from verl_puer.features.vectors import Vocabulary
from verl_puer.parallel.workers import HERE, Chunk, Workers

CLASSIFIERS = "classifiers.json"
FOLDS = 3
MATCH_WEIGHT = 0.3  # of all matches together, against all non-matches


@dataclass(frozen=True)
class _Model:
    """A classifier and word rates for each fold, or one of each for all."""

    vocabulary: Vocabulary
    rates: list[Rates]
    classifiers: list[Classifier]

    @classmethod
    def load(cls, folder: Path) -> Self:
        classifiers = [Classifier(**saved) for saved in json.loads((folder / CLASSIFIERS).read_text())]
        rates = [Rates(pd.read_parquet(folder / f"words-{fold}.parquet")) for fold in range(len(classifiers))]
        return cls(Vocabulary.load(folder), rates, classifiers)

    def features(self, store: FeatureStore, pairs: Pairs, folds: Rows) -> Features:
        learned = Words.of(store, pairs).features(self.rates, folds, self.vocabulary)
        return compare(store, pairs, self.vocabulary).beside(learned)

    def log_odds(self, chunk: Chunk) -> Floats:
        folds = _folds(*chunk) % len(self.classifiers)
        features, log_odds = self.features(*chunk, folds), np.zeros(len(folds))
        for fold in np.unique(folds).tolist():
            log_odds[folds == fold] = self.classifiers[fold].log_odds(features[folds == fold])
        return log_odds


@dataclass(frozen=True)
class CompactMatcher:
    """Each left record is judged by a model that never saw it, so a wrong pseudo-label cannot confirm itself."""

    seed: int = 0
    workers: Workers = HERE
    load: Callable[[Path], _Model] = field(default_factory=lambda: lru_cache(1)(_Model.load))

    @property
    def settings(self) -> object:
        return self.seed

    def fit(self, views: Views, examples: Examples, start_from: Path | None, out: Path) -> Path:
        """Train afresh: that takes a moment, and the examples include all that `start_from` learned from."""
        store, is_match = views[0], examples.is_match
        folds = _folds(store, examples)
        training = [folds != fold for fold in range(FOLDS)]
        if all(is_match[rows].sum() >= MIN_MATCHES_FOR_TREES and not is_match[rows].all() for rows in training):
            counted = [Labels.union(examples[rows]) for rows in training]
        else:
            # Too few to split, and words that were counted on a model's own examples would give their labels away.
            training, counted = [np.ones(len(examples), bool)], [Labels.empty()]
        counts = [Words.of(store, pairs).count(pairs.is_match) for pairs in counted]

        model = _Model(store.vocabulary(), list(map(Rates, counts)), [])
        by_view = {view: np.flatnonzero(examples.view == view) for view in np.unique(examples.view).tolist()}
        parts = [model.features(views[view], examples[at], folds[at] % len(counts)) for view, at in by_view.items()]
        stacked = Features(parts[0].names, np.vstack([part.values for part in parts]))
        features = stacked[np.argsort(np.concatenate(list(by_view.values())))]
        weights = example_weights(examples)
        weights[~is_match] *= weights[is_match].sum() / weights[~is_match].sum() / MATCH_WEIGHT
        # At this size more threads only spin, and they would make the rounding depend on the machine.
        with threadpool_limits(1):
            fitted = [Classifier.fit(features[rows], is_match[rows], weights[rows], self.seed) for rows in training]

        model.vocabulary.save(out)
        (out / CLASSIFIERS).write_text(json.dumps(list(map(asdict, fitted))))
        for fold, table in enumerate(counts):
            table.to_parquet(out / f"words-{fold}.parquet")
        return out

    def predict(self, model: Path, store: FeatureStore, candidates: Candidates) -> Floats:
        return expit(self.workers.over_pairs(_Model.log_odds, self.load(model), store, candidates))


def _folds(store: FeatureStore, pairs: Pairs) -> Rows:
    """Assign left records by their words, so that a record and its copies share a fold wherever they stand."""
    return store.left.fingerprints()[pairs.left] % FOLDS
