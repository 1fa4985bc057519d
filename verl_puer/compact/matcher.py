"""The compact Matcher: a classifier on comparison features, cross-fitted over the left records."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from threadpoolctl import threadpool_limits

from verl_puer.compact.classifier import MIN_MATCHES_FOR_TREES, Classifier, Matrix
from verl_puer.compact.features import compare
from verl_puer.compact.weighting import example_weights
from verl_puer.compact.words import Words
from verl_puer.roles import Floats, Pairs
from verl_puer.tables import Table, View
from verl_puer.tables.align import Alignment
from verl_puer.tables.graph import SIDES
from verl_puer.tables.text import fingerprints
from verl_puer.tables.vectors import Vocabulary

FOLDS = 3
MATCH_WEIGHT = 0.3  # of all matches together, against all non-matches
CHUNK = 50_000


@dataclass(frozen=True)
class CompactMatcher:
    """Each left record is judged by a model that never saw it, so a wrong pseudo-label cannot confirm itself."""

    alignment: Alignment
    seed: int = 0

    @property
    def settings(self) -> object:
        return self.alignment, self.seed

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        """Train afresh: that takes a moment, and the examples include all that `start_from` learned from."""
        frame, view = examples.frame, examples.views[0]
        vocabulary = Vocabulary.fit(view)
        labels = frame["label"].to_numpy(bool)
        folds = _folds(view.left)[frame["left"]]
        plenty = all(
            (labels & (folds != fold)).sum() >= MIN_MATCHES_FOR_TREES and (~labels & (folds != fold)).any()
            for fold in range(FOLDS)
        )
        training = [folds != fold for fold in range(FOLDS)] if plenty else [np.ones(len(frame), bool)]
        seen = [frame[rows & plenty].drop_duplicates(SIDES) for rows in training]
        counts = [Words.of(view, pairs, self.alignment).count(pairs["label"].to_numpy(bool)) for pairs in seen]

        features = self._features(examples, vocabulary, counts)
        weights = example_weights(frame)
        weights[~labels] *= weights[labels].sum() / weights[~labels].sum() / MATCH_WEIGHT
        # At this size more threads only spin, and they would make the rounding depend on the machine.
        with threadpool_limits(1):
            classifiers = [Classifier.fit(features[rows], labels[rows], weights[rows], self.seed) for rows in training]

        vocabulary.save(out)
        (out / "classifiers.json").write_text(json.dumps([asdict(classifier) for classifier in classifiers]))
        for fold, table in enumerate(counts):
            table.to_parquet(out / f"words-{fold}.parquet")
        return out

    def predict(self, model: Path, items: Pairs) -> Floats:
        vocabulary = Vocabulary.load(model)
        classifiers = [Classifier(**saved) for saved in json.loads((model / "classifiers.json").read_text())]
        counts = [pd.read_parquet(model / f"words-{fold}.parquet") for fold in range(len(classifiers))]
        folds = _folds(items.views[0].left)[items.frame["left"]] % len(classifiers)
        log_odds = np.zeros(len(items))
        for fold, classifier in enumerate(classifiers):
            own = np.flatnonzero(folds == fold)
            for at in range(0, len(own), CHUNK):
                rows = own[at : at + CHUNK]
                chunk = Pairs(items.views, items.frame.iloc[rows])
                log_odds[rows] = classifier.log_odds(self._features(chunk, vocabulary, counts))
        return expit(log_odds)

    def _features(self, items: Pairs, vocabulary: Vocabulary, counts: list[pd.DataFrame]) -> Matrix:
        frame = items.frame.assign(fold=_folds(items.views[0].left)[items.frame["left"]] % len(counts))
        groups = frame.groupby(["view", "fold"]).indices
        parts = []
        for (number, fold), rows in groups.items():
            view, pairs = items.views[number], frame.iloc[rows]
            learned = Words.of(view, pairs, self.alignment).features(counts[fold], vocabulary)
            parts.append(np.hstack([self._compared(view, pairs, vocabulary), learned.to_numpy()]))
        return np.vstack(parts)[np.argsort(np.concatenate(list(groups.values())))]

    def _compared(self, view: View, pairs: pd.DataFrame, vocabulary: Vocabulary) -> Matrix:
        key = "compared", vocabulary.digest, self.alignment
        return view.remember_pairs(key, pairs, lambda new: compare(view, new, vocabulary, self.alignment).to_numpy())


def _folds(table: Table) -> NDArray[np.int64]:
    """Assign rows by their words, so that a record and its copies share a fold wherever they stand."""
    return np.array(fingerprints(table)) % FOLDS
