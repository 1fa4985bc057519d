"""What a run can tell about its own quality, from no labels but the known pairs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, betaincinv

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Floats, Pairs, Scores
from verl_puer.data.rivals import Cardinality, Rivals

# The odds of an error against what the probabilities say: the 95th percentile, the median and the 5th.
FALSE_MATCH_ODDS, MISSED_MATCH_ODDS = np.array([3.5, 1.5, 0.02]), np.array([3, 1.2, 0.1])
# Errors that the models are sure of leave no trace in their probabilities.
UNSEEN_FALSE, UNSEEN_MISSED = np.array([0.03, 0, 0]), np.array([0.1, 0.02, 0])
MIN_KNOWN, EASY_SIGNIFICANCE = 10, 0.001
# Training on the known pairs flatters them, so of typical ones, fewer than half are in the less similar half.
TYPICAL_HARDER_SHARE = 0.4
SUSPECT_PROBABILITY = 0.2
MAX_SUSPECTS, MAX_SUSPECT_SHARE = 4, 0.08  # whichever is more


@dataclass(frozen=True)
class Interval:
    """An estimate with its 90% interval."""

    low: float
    estimate: float
    high: float


def estimate_precision(accepted: Floats) -> Interval:
    """Estimate the precision of pairs with these probabilities."""
    if not len(accepted):
        return Interval(0.0, 1.0, 1.0)
    return _interval(accepted.sum(), (1 - accepted).sum() * FALSE_MATCH_ODDS, UNSEEN_FALSE)


def recall_by_probabilities(accepted: Floats, rejected: Floats, suspected: float = 0.0) -> Interval:
    """Estimate recall from how many matches the probabilities expect among the rejected pairs.

    If more than that are `suspected` on other grounds, only the interval's upper end trusts the probabilities.
    """
    missed = np.maximum(rejected.sum(), [suspected, suspected, 0])
    return _interval(accepted.sum(), missed * MISSED_MATCH_ODDS, UNSEEN_MISSED)


def look_typical(scores: Scores, known: Pairs, matches: Pairs) -> bool:
    """Tell whether enough pairs are known, and a fair share of them are among the less similar half of the matches."""
    own, found = scores[scores.isin(known)], scores[scores.isin(matches)]
    if len(own) < MIN_KNOWN:
        return False
    harder = [
        (mine <= np.median(theirs)).sum()
        for mine, theirs in ((own.similarity, found.similarity), (own.matcher_logit, found.matcher_logit))
    ]
    return bool(bdtr(min(harder), len(own), TYPICAL_HARDER_SHARE) > EASY_SIGNIFICANCE)


def estimate_recall(found: int, known: int) -> Interval:
    """Estimate recall from how many known pairs the run would have found unaided, by the Jeffreys interval."""
    # The known pairs trained the Blocker, which flatters them a little, so the lower end counts one fewer.
    low = betaincinv(found - 0.5, known - found + 1.5, 0.05) if found > 1 else 0.0
    high = betaincinv(found + 0.5, known - found + 0.5, 0.95) if found < known else 1.0
    return Interval(round(float(low), 4), round(found / known, 4), round(float(high), 4))


def narrowed_recall(by_known: Interval, proposed: Interval, accepted: Floats, rejected: Floats) -> Interval:
    """Narrow the recall `by_known` pairs with probabilities that a Judge has checked.

    Those tell how many matches are missed among the candidates, and the known pairs what share is `proposed` at all.
    """
    among = _interval(accepted.sum(), rejected.sum() * MISSED_MATCH_ODDS, np.zeros(3))
    low, high = max(by_known.low, proposed.low * among.low), min(by_known.high, proposed.high * among.high)
    # Where the two disagree, the true labels are the better witness.
    return Interval(*np.clip([low, by_known.estimate, high], low, high).round(4).tolist()) if low < high else by_known


def cutoff_for_precision(probability: Floats, wanted: float) -> float:
    """Return the lowest cut-off whose estimated precision is at least `wanted`, or 1 if there is none."""
    levels, counts = (values[::-1] for values in np.unique(probability, return_counts=True))
    right, wrong = np.cumsum(levels * counts), np.cumsum((1 - levels) * counts) * FALSE_MATCH_ODDS[1]
    precise = right >= wanted * (right + wrong)
    return float(levels[precise].min(initial=1.0))


def suspects(link: Link, scores: Scores, known: Pairs, cardinality: Cardinality) -> Scores:
    """Return the known pairs that look wrong, worst first: unlikely, and outscored where matches are unique."""
    pairs = scores[scores.isin(known)]
    rivals, outscored = Rivals(link, scores, scores.matcher_logit).of(pairs), np.zeros(len(pairs), bool)
    for side in cardinality.unique_sides:
        outscored |= rivals[side] > pairs.matcher_logit
    doubtful = pairs[outscored & (pairs.probability < SUSPECT_PROBABILITY)]
    most = max(MAX_SUSPECTS, round(MAX_SUSPECT_SHARE * len(pairs)))
    return doubtful[np.argsort(doubtful.probability, kind="stable")[:most]]


def _interval(right: float, errors: Floats, unseen: Floats) -> Interval:
    return Interval(*((1 - unseen) * right / np.maximum(right + errors, 1e-9)).round(4).tolist())
