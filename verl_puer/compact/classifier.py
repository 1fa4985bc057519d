"""A pair classifier for few, noisy labels: logistic regression, averaged with boosted trees once labels suffice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from verl_puer.compact.boosted import Trees
from verl_puer.compact.logistic import fit_logistic
from verl_puer.compiled import compiled
from verl_puer.data.pairs import Flags, Floats
from verl_puer.features.cache import Features, weighted_sum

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
        missing = np.isnan(features)
        present, filled = np.maximum((~missing).sum(axis=0), 1), np.where(missing, 0, features)
        centre = filled.sum(axis=0, dtype=float) / present
        variance = np.einsum("ij,ij->j", filled, filled, dtype=float) / present - centre**2
        scale, plenty = np.sqrt(np.maximum(variance, MIN_SCALE**2)), labels.sum() >= MIN_MATCHES_FOR_TREES
        penalty = LOOSE_PENALTY if plenty else STRICT_PENALTY
        intercept, *coefficients = _fit_line(_standardise(features.T, centre, scale), labels, weights, penalty).tolist()
        trees = None
        if plenty:
            import lightgbm

            data = lightgbm.Dataset(features, labels, weight=weights)
            trees = lightgbm.train(
                {**TREE_SETTINGS, "seed": seed}, data, TREES, keep_training_booster=True
            ).model_to_string()
        return cls(names, centre.tolist(), scale.tolist(), coefficients, intercept, trees)

    def log_odds(self, named: Features) -> Floats:
        features = named.select(self.names)
        standard = _standardise(features.T, np.array(self.centre), np.array(self.scale))
        linear = weighted_sum(standard, self.coefficients) + self.intercept
        if self.trees is None:
            return linear
        return (linear + self._trees.log_odds(features)) / 2

    @cached_property
    def _trees(self) -> Trees:
        return Trees.parse(self.trees or "")


def _fit_line(columns: Matrix, labels: Flags, weights: Floats, inverse_penalty: float) -> Floats:
    """Equal columns get equal coefficients, so one stands for them all. The flags of one field are such columns."""
    numbers = dict[bytes, int]()
    places = np.array([numbers.setdefault(column.tobytes(), len(numbers)) for column in columns])
    _, firsts, counts = np.unique(places, return_index=True, return_counts=True)
    worth = np.sqrt(counts).astype(np.float32)
    line = fit_logistic(columns[firsts].T * worth, labels, weights, inverse_penalty)
    return np.r_[line[0], (line[1:] / worth)[places]]


@compiled
def _standardise(columns: Matrix, centre: Floats, scale: Floats) -> Matrix:
    """A missing value becomes the mean, with a flag in a column of its own."""
    standard, limit = np.empty((2 * len(columns), columns.shape[1]), np.float32), np.float32(MAX_DEVIATIONS)
    for at in range(len(columns)):
        mean, unit = np.float32(centre[at]), np.float32(scale[at])
        for row in range(columns.shape[1]):
            deviation = (columns[at, row] - mean) / unit
            is_missing = np.isnan(deviation)
            standard[at, row] = np.float32(0) if is_missing else min(max(deviation, -limit), limit)
            standard[len(columns) + at, row] = is_missing
    return standard
