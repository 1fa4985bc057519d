"""The two pointers into each record's ranked candidates (step 3 of the paper's section 5)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Scored

MIN_DEPTH, KEPT_SHARE = 4, 0.998
KEPT_SHARE_IN_ONE_TABLE = 0.98  # where a missed pair is found through the entity's other rows
# Fewer matches than this do not show how unlike the hardest are.
MIN_EXPECTED = 500


@dataclass(frozen=True)
class Window:
    """Ranks up to `start` are P_RAG, which may be confirmed. Ranks from `end` are N_RAG, taken as non-matches."""

    start: int  # ptr_s
    end: int  # ptr_e


def windows(neighbors: int, step: int, rounds: int) -> list[Window]:
    """Move the pointers inwards by `step` each round. Once they would meet, later rounds keep the last window.

    >>> windows(20, 5, rounds=3)
    [Window(start=1, end=20), Window(start=6, end=15), Window(start=6, end=15)]
    """
    most = (neighbors - 2) // (2 * step) if step else 0
    return [Window(1 + step * min(number, most), neighbors - step * min(number, most)) for number in range(rounds)]


def needed_similarity(scored: Scored) -> float:
    """Return a similarity by the Blocker below which a sample holds hardly any of the matches that it seems to."""
    ranked = scored[np.argsort(scored.similarity)]
    expected = np.cumsum(expit(ranked.matcher_logit))
    if not len(ranked) or expected[-1] < MIN_EXPECTED:
        return -np.inf
    return float(ranked.similarity[expected.searchsorted((1 - KEPT_SHARE) * expected[-1])])


def needed_depth(link: Link, scored: Scored) -> int:
    """Return how long a list must be to hold nearly every pair that the Matcher accepts in a sample."""
    ranks = scored.rank[(scored.matcher_logit > 0) & ~np.isnan(scored.rank)]
    share = KEPT_SHARE_IN_ONE_TABLE if link.within_one_table else KEPT_SHARE
    return max(int(np.quantile(ranks, share)) + 1 if len(ranks) else 0, MIN_DEPTH)
