"""Logistic regression with a penalty on its coefficients, by Newton's method."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from verl_puer.data.pairs import Flags, Floats

MAX_STEPS = 50
TOLERANCE = 1e-5  # of the loss that a further step would save, as a share of the examples' weight


def fit_logistic(features: NDArray[np.floating[Any]], labels: Flags, weights: Floats, inverse_penalty: float) -> Floats:
    """Return the intercept, which is not penalised, and then the coefficients."""
    design = np.hstack([np.ones((len(labels), 1), features.dtype), features])
    penalty = np.r_[1e-9, np.full(features.shape[1], 1 / inverse_penalty)]
    signs, line = np.where(labels, 1, -1), np.zeros(len(penalty))

    def evaluate(line: Floats) -> tuple[Floats, float]:
        log_odds = (design @ line.astype(design.dtype)).astype(float)
        return expit(log_odds), penalty @ line**2 / 2 - weights @ log_expit(signs * log_odds)

    chance, loss = evaluate(line)
    for _ in range(MAX_STEPS):
        slope = (weights * (chance - labels)).astype(design.dtype) @ design + penalty * line
        # The examples that are surely right bend the loss too little to matter.
        bend = weights * chance * (1 - chance)
        matters = bend >= bend.mean() / 100
        scaled = design[matters] * np.sqrt(bend[matters]).astype(design.dtype)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalty), slope)
        for length in 0.5 ** np.arange(20):
            chance, lower = evaluate(line - length * step)
            if lower <= loss:
                break
        line, loss = line - length * step, lower
        if slope @ step < TOLERANCE * weights.sum():
            break
    return line
