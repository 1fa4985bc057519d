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

from verl_puer.compact.classifier import MIN_MATCHES_FOR_TREES, Classifier
from verl_puer.compact.pretrained import LOGIT, TableStatistics
from verl_puer.compact.weighting import example_weights
from verl_puer.compact.words import Rates, Words
from verl_puer.data.pairs import Candidates, Examples, Floats, Labels, Origin, Pairs, Rows
from verl_puer.features.cache import Features
from verl_puer.features.store import FeatureStore, Views
from verl_puer.parallel.workers import HERE, Chunk, Workers, one_thread

CLASSIFIERS = "classifiers.json"
FOLDS = 3
# With labels of these origins, no rival corrects the Matcher's mistakes. This share of the log-odds then stays the
# pretrained Matcher's, so that it cannot drift.
PRETRAINED_SHARES = {Origin.ENTITY: 0.3, Origin.NEAR: 0.5}
MATCH_WEIGHT = 0.3  # of all matches together, against all non-matches


@dataclass(frozen=True)
class _Model:
    """A classifier and word rates for each fold, or one of each for all."""

    statistics: TableStatistics
    rates: list[Rates]
    classifiers: list[Classifier]
    pretrained_share: float = 0.0

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / CLASSIFIERS).read_text())
        classifiers = [Classifier(**one) for one in saved["classifiers"]]
        rates = [Rates(pd.read_parquet(folder / f"words-{fold}.parquet")) for fold in range(len(classifiers))]
        return cls(TableStatistics.load(folder), rates, classifiers, saved["pretrained_share"])

    def features(self, store: FeatureStore, pairs: Pairs, folds: Rows) -> Features:
        learned = Words.of(store, pairs).features(self.rates, folds, self.statistics.vocabulary)
        return self.statistics.features(store, pairs).beside(learned)

    def log_odds(self, chunk: Chunk) -> Floats:
        folds = _folds(*chunk) % len(self.classifiers)
        features, log_odds = self.features(*chunk, folds), np.zeros(len(folds))
        for fold in np.unique(folds).tolist():
            rows = np.flatnonzero(folds == fold)
            log_odds[rows] = self.classifiers[fold].log_odds(features[rows])
        return log_odds + self.pretrained_share * (features.select([LOGIT])[:, 0] - log_odds)


@dataclass(frozen=True)
class CompactMatcher:
    """Each left record is judged by a model that never saw it, so a wrong pseudo-label cannot confirm itself."""

    seed: int = 0
    workers: Workers = HERE
    reads_pretrained: bool = True
    load: Callable[[Path], _Model] = field(default_factory=lambda: lru_cache(1)(_Model.load))

    @property
    def settings(self) -> object:
        return self.seed, self.reads_pretrained

    def fit(self, views: Views, examples: Examples, start_from: Path | None, out: Path) -> Path:
        """Train afresh: that takes a moment, and the examples include all that `start_from` learned from."""
        store, is_match = views[0], examples.is_match
        folds = _folds(store, examples)
        training = [np.flatnonzero(folds != fold) for fold in range(FOLDS)]
        if all(is_match[rows].sum() >= MIN_MATCHES_FOR_TREES and not is_match[rows].all() for rows in training):
            counted = [Labels.union(examples[rows]) for rows in training]
        else:
            # Too few to split, and words that were counted on a model's own examples would give their labels away.
            training, counted = [np.arange(len(examples))], [Labels.empty()]
        counts = [Words.of(store, pairs).count(pairs.is_match) for pairs in counted]

        model = _Model(TableStatistics.of(store), list(map(Rates, counts)), [])
        by_view = {view: np.flatnonzero(examples.view == view) for view in np.unique(examples.view).tolist()}
        parts = [model.features(views[view], examples[at], folds[at] % len(counts)) for view, at in by_view.items()]
        names = [name for name in parts[0].names if self.reads_pretrained or name != LOGIT]
        stacked = Features(names, np.hstack([part.select(names).T for part in parts]).T)
        features = stacked[np.argsort(np.concatenate(list(by_view.values())))]
        weights = example_weights(examples)
        weights[~is_match] *= weights[is_match].sum() / weights[~is_match].sum() / MATCH_WEIGHT

        def fit_fold(rows: Rows) -> Classifier:
            return Classifier.fit(features[rows], is_match[rows], weights[rows], self.seed)

        with one_thread():
            fitted = list(self.workers.here(fit_fold, training))

        model.statistics.save(out)
        shares = [share for origin, share in PRETRAINED_SHARES.items() if origin in examples.origin]
        share = max(shares, default=0) if self.reads_pretrained else 0
        (out / CLASSIFIERS).write_text(
            json.dumps({"classifiers": list(map(asdict, fitted)), "pretrained_share": share})
        )
        for fold, table in enumerate(counts):
            table.to_parquet(out / f"words-{fold}.parquet")
        return out

    def predict(self, model: Path, store: FeatureStore, candidates: Candidates) -> Floats:
        return expit(self.workers.over_pairs(_Model.log_odds, self.load(model), store, candidates))


def _folds(store: FeatureStore, pairs: Pairs) -> Rows:
    """Assign left records by their words, so that a record and its copies share a fold wherever they stand."""
    return store.left.fingerprints()[pairs.left] % FOLDS
