"""The final decision: from the Matcher's and the Selector's evidence to a probability and a cut-off."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from verl_puer.roles import Floats
from verl_puer.tables.rivals import Cardinality

MAX_LOG_ODDS = 15.0
# How far the shift is expected to go. It moves down less readily, since known pairs are often the easy ones.
SHIFT_UP, SHIFT_DOWN = 1.5, 0.75
# A known pair that the models reject outright is more likely a slip than a reason to move the cut-off.
SLIP = 4e-4


@dataclass(frozen=True)
class Decision:
    """What a run concluded from its known pairs."""

    cardinality: Cardinality
    selector_weight: float
    shift: float
    cutoff: float
    trust: float | None = None  # in a cascade: the second pass's weight, from 0 to 1
    pairs_in_scope: int | None = None


def log_odds(probability: Floats) -> Floats:
    return np.clip(logit(probability), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def combine(rows: pd.DataFrame, selector_weight: float) -> Floats:
    """Average the Matcher's `score` with the Selector's log-odds `picked`, where the Selector read the pair."""
    score = rows["score"].to_numpy()
    return score + selector_weight * np.nan_to_num(rows["picked"].to_numpy() - score)


def estimate_shift(evidence: Floats, known: Floats) -> float:
    """Return what to add to the log-odds so that they describe these tables.

    Pseudo-labels fix the order of pairs, but not how common matches are. If the known pairs are a sample of the
    matches, each was drawn with a chance of p / sum(p). Too low a shift makes the hard ones unlikely, and too high a
    shift spreads the chance over non-matches. This is the shift's posterior mean under that likelihood.
    """
    shifts = np.linspace(-6, 6, 49)
    plausible = evidence[evidence >= min(-12, evidence.max())]
    likelihood = [
        np.log(SLIP + expit(known + b)).sum() - len(known) * np.log(expit(plausible + b).sum() + SLIP) for b in shifts
    ]
    prior = -0.5 * (shifts / np.where(shifts > 0, SHIFT_UP, SHIFT_DOWN)) ** 2
    return float(softmax(likelihood + prior) @ shifts)


def best_cutoff(probability: Floats) -> float:
    """Return the cut-off that maximises the expected F1. A pair helps if its probability is over half of that F1."""
    ranked = np.sort(probability)[::-1]
    return max(float((np.cumsum(ranked) / (np.arange(1, len(ranked) + 1) + ranked.sum())).max()), 0.25)
