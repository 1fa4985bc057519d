"""An audit: true answers on a random sample of pairs, which measure precision and recall."""

import zlib

import numpy as np
import pandas as pd
from scipy.special import expit, softmax, xlogy

from verl_puer.data.pairs import AnyPairs, Flags, Floats
from verl_puer.scoring.calibration import log_odds
from verl_puer.scoring.estimates import FALSE_MATCH_ODDS, MISSED_MATCH_ODDS, UNSEEN_FALSE, UNSEEN_MISSED, Interval

MATCH_SHARE = 0.6  # of an audit's pairs; the rest were rejected
DRAWS = 20_000
# The estimates' own assumptions are the prior. Their ends lie at these inner quantiles of it, and the outer ones far
# beyond, so that answers can overturn them. The prior of precision is the looser, since answers say more of it.
PRECISION_QUANTILES, RECALL_QUANTILES = [0, 0.1, 0.45, 0.75, 1], [0, 0.05, 0.5, 0.95, 1]
LEAST_ODDS, MOST_ODDS = 0.005, 15
MOST_UNSEEN_FALSE, MOST_UNSEEN_MISSED = 0.5, 0.12
# An audit draws few of the pairs that look hopeless, and their log-odds may be wrong otherwise than those near the
# cut-off, by this standard deviation.
HOPELESS, FURTHER_ERROR = -3, 1.0
STEP = 0.25  # the rejected pairs' log-odds are rounded to this


def draw(pairs: AnyPairs, weights: Floats, count: int, seed: str) -> AnyPairs:
    """Draw pairs by weight. A pair's luck is its own, so the next draw goes on from this one once it is answered."""
    turn = (
        -np.log((pd.util.hash_array(pairs.keys.to_numpy() + (zlib.crc32(seed.encode()) << 24)) + 0.5) / 2.0**64)
        / weights
    )
    return pairs[pd.Series(turn).nsmallest(count).index.to_numpy()]


def audited_precision(accepted: Floats, are_right: Flags) -> Interval:
    """Estimate the precision of pairs with these probabilities, given the answers on a uniform sample of their kind."""
    odds, unseen = _prior(FALSE_MATCH_ODDS, UNSEEN_FALSE, MOST_UNSEEN_FALSE, PRECISION_QUANTILES)
    # Where nothing is doubtful or nothing is left, only the unseen errors remain.
    right = max(accepted.sum(), 1e-9)
    precision = (1 - unseen) * right / (right + (1 - accepted).sum() * odds)
    return _posterior(precision, xlogy(are_right.sum(), precision) + xlogy((~are_right).sum(), 1 - precision))


def audited_recall(
    found: float, rejected: Floats, sampled: Floats, are_missed: Flags, known: tuple[float, float]
) -> Interval:
    """Estimate recall, given the answers on rejected pairs that were drawn by their probabilities, which are `sampled`.

    `found` is the number of true matches in the result. `known` is how many typical known pairs it would have found
    unaided, and how many not.
    """
    odds, unseen = _prior(MISSED_MATCH_ODDS, UNSEEN_MISSED, MOST_UNSEEN_MISSED, RECALL_QUANTILES)

    further = np.random.default_rng(1).normal(0, FURTHER_ERROR, (DRAWS, 1))

    def chance(logits: Floats) -> Floats:
        return expit(logits + np.log(odds)[:, None] + further * (logits < HOPELESS))

    levels, counts = np.unique(np.round(log_odds(rejected) / STEP) * STEP, return_counts=True)
    recall = (1 - unseen) * found / np.maximum(found + chance(levels) @ counts, 1e-9)
    drawn = chance(log_odds(sampled))
    log_likelihood = np.log(np.where(are_missed, drawn, 1 - drawn)).sum(axis=1)
    return _posterior(recall, log_likelihood + xlogy(known[0], recall.clip(1e-9)) + xlogy(known[1], 1 - recall))


def _prior(odds: Floats, unseen: Floats, most_unseen: float, quantiles: list[float]) -> tuple[Floats, Floats]:
    """Draw how much likelier errors are than the probabilities say, and what share leaves no trace in them."""
    first, second = np.random.default_rng(0).random((2, DRAWS))
    drawn_odds = np.exp(np.interp(first, quantiles, np.log([LEAST_ODDS, *odds[::-1], MOST_ODDS])))
    return drawn_odds, np.interp(second, quantiles, [0, *unseen[::-1], most_unseen])


def _posterior(values: Floats, log_likelihood: Floats) -> Interval:
    ends = np.quantile(values, [0.05, 0.5, 0.95], weights=softmax(log_likelihood), method="inverted_cdf")
    return Interval(*ends.round(4).tolist())
