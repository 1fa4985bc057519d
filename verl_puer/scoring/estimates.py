"""What a run can tell about its own quality, from no labels but the known pairs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, expit, logit

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Floats, Pairs, Scores
from verl_puer.data.rivals import Cardinality, Rivals

# The odds of a false match against what the probabilities say: the 5th percentile, the median and the 95th.
OVERCONFIDENCE = np.array([0.3, 1.5, 5.5])
ASSUMPTIONS = {
    "precision": "False matches are 0.3 to 5.5 times as likely as their probabilities say, as on public benchmarks.",
    "recall": "The known pairs are a random sample of the matches. If they are the easy ones, recall is lower.",
}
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
    return Interval(*expit(logit(accepted.mean()) - np.log(OVERCONFIDENCE[::-1])).round(4).tolist())


def estimate_recall(found: int, known: int) -> Interval:
    """Estimate recall from how many known pairs the run would have found unaided, by Clopper and Pearson."""
    # The known pairs trained the Blocker, which flatters them a little, so the lower end counts one fewer.
    low = betaincinv(found - 1, known - found + 2, 0.05) if found > 1 else 0.0
    high = betaincinv(found + 1, known - found, 0.95) if found < known else 1.0
    return Interval(round(float(low), 4), round(found / known, 4), round(float(high), 4))


def cutoff_for_precision(probability: Floats, wanted: float) -> float:
    """Return the lowest cut-off whose estimated precision is at least `wanted`, or 1 if there is none."""
    levels, counts = (values[::-1] for values in np.unique(probability, return_counts=True))
    precise = np.cumsum(levels * counts) / np.cumsum(counts) >= expit(logit(wanted) + np.log(OVERCONFIDENCE[1]))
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
