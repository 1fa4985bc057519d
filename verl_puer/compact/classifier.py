"""A pair classifier for few, noisy labels: logistic regression, averaged with boosted trees once labels suffice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from verl_puer.data.pairs import Flags, Floats
from verl_puer.features.store import Features

Matrix = NDArray[np.floating[Any]]

MIN_MATCHES_FOR_TREES = 100
LOOSE_PENALTY, STRICT_PENALTY = 0.3, 0.01  # the inverse strength, with that many matches and with fewer
MIN_SCALE, MAX_DEVIATIONS = 0.05, 8
TREES = 50
TREE_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.15,
    "num_leaves": 8,
    "feature_fraction": 0.4,
    "lambda_l2": 5,
    "max_bin": 31,
    "verbose": -1,
    # One thread gives the same trees on every machine, and is as fast at this size.
    "num_threads": 1,
    "force_col_wise": True,
}


@dataclass(frozen=True)
class Classifier:
    """Holds only JSON values, so that loading one runs no code."""

    names: list[str]  # of the features
    centre: list[float]
    scale: list[float]
    coefficients: list[float]
    intercept: float
    trees: str | None

    @classmethod
    def fit(cls, named: Features, labels: Flags, weights: Floats, seed: int) -> Self:
        names, features = named.names, named.select(named.names)
        present = np.ma.masked_invalid(features)
        centre, scale = present.mean(axis=0).filled(0), np.maximum(present.std(axis=0).filled(0), MIN_SCALE)
        plenty = labels.sum() >= MIN_MATCHES_FOR_TREES
        linear = LogisticRegression(C=LOOSE_PENALTY if plenty else STRICT_PENALTY, solver="newton-cholesky")
        linear.fit(_standardise(features, centre, scale).astype(float), labels, sample_weight=weights)
        trees = None
        if plenty:
            data = lightgbm.Dataset(features, labels, weight=weights)
            trees = lightgbm.train({**TREE_SETTINGS, "seed": seed}, data, TREES).model_to_string()
        coefficients, intercept = linear.coef_[0].tolist(), float(linear.intercept_[0])
        return cls(names, centre.tolist(), scale.tolist(), coefficients, intercept, trees)

    def log_odds(self, named: Features) -> Floats:
        features = named.select(self.names)
        # einsum sums each row in one order, where BLAS would round it by its place in the batch.
        standard = _standardise(features, np.array(self.centre), np.array(self.scale))
        linear = np.einsum("ij,j->i", standard, self.coefficients) + self.intercept
        if self.trees is None:
            return linear
        return (linear + self._booster.predict(features, raw_score=True, num_threads=1)) / 2

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.trees)


def _standardise(features: Matrix, centre: Floats, scale: Floats) -> Matrix:
    """A missing value becomes the mean, with a flag of its own."""
    missing = np.isnan(features)
    standard = np.clip(
        (features - centre.astype(np.float32)) / scale.astype(np.float32), -MAX_DEVIATIONS, MAX_DEVIATIONS
    )
    return np.hstack([np.where(missing, np.float32(0), standard), missing])
