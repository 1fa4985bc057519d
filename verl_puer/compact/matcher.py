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
from verl_puer.features.comparisons import compare
from verl_puer.compact.weighting import example_weights
from verl_puer.compact.words import Rates, Words
from verl_puer.roles import Floats, Pairs, Rows
from verl_puer.tables import Table, View
from verl_puer.readers.alignment import Alignment
from verl_puer.data.pairs import SIDES
from verl_puer.data.table import Remembering
from verl_puer.features.text import fingerprints
from verl_puer.features.vectors import Vocabulary
from verl_puer.parallel.workers import HERE, Workers

FOLDS = 3
MATCH_WEIGHT = 0.3  # of all matches together, against all non-matches


@dataclass(frozen=True)
class _Model:
    """A classifier and word rates for each fold, or one of each for all."""

    alignment: Alignment
    vocabulary: Vocabulary
    rates: list[Rates]
    classifiers: list[Classifier]

    def features(self, view: View, pairs: pd.DataFrame, folds: Rows) -> pd.DataFrame:
        def compute(new: pd.DataFrame) -> Matrix:
            features = compare(view, new, self.vocabulary, self.alignment)
            names[:] = features.columns
            return features.to_numpy()

        names: list[str] = view.remember(("compared names", self.alignment), list)
        compared = view.remember_pairs(("compared", self.vocabulary.digest, self.alignment), pairs, compute)
        learned = Words.of(view, pairs, self.alignment).features(self.rates, folds, self.vocabulary)
        values = np.hstack([compared, np.array(list(learned.values()), np.float32).T])
        return pd.DataFrame(values, columns=pd.Index([*names, *learned], object), copy=False)

    def log_odds(self, chunk: tuple[View, pd.DataFrame]) -> Floats:
        folds = _folds(chunk[0].left)[chunk[1]["left"].to_numpy()] % len(self.classifiers)
        features, log_odds = self.features(*chunk, folds), np.zeros(len(folds))
        for fold in np.unique(folds).tolist():
            log_odds[folds == fold] = self.classifiers[fold].log_odds(features[folds == fold])
        return log_odds


@dataclass(frozen=True)
class CompactMatcher(Remembering):
    """Each left record is judged by a model that never saw it, so a wrong pseudo-label cannot confirm itself."""

    alignment: Alignment
    seed: int = 0
    workers: Workers = HERE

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

        model = _Model(self.alignment, vocabulary, list(map(Rates, counts)), [])
        groups = examples.by_view()
        parts = [model.features(shown, pairs, folds[rows] % len(counts)) for shown, rows, pairs in groups]
        features = pd.concat(parts).iloc[np.argsort(np.concatenate([rows for _, rows, _ in groups]))]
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
        loaded = self.remember_last(model, lambda: self._load(model))
        log_odds = np.zeros(len(items))
        for view, rows, pairs in items.by_view():
            log_odds[rows] = self.workers.over_pairs(_Model.log_odds, loaded, view, pairs)
        return expit(log_odds)

    def _load(self, model: Path) -> _Model:
        classifiers = [Classifier(**saved) for saved in json.loads((model / "classifiers.json").read_text())]
        rates = [Rates(pd.read_parquet(model / f"words-{fold}.parquet")) for fold in range(len(classifiers))]
        return _Model(self.alignment, Vocabulary.load(model), rates, classifiers)


def _folds(table: Table) -> NDArray[np.int64]:
    """Assign rows by their words, so that a record and its copies share a fold wherever they stand."""
    return fingerprints(table) % FOLDS
