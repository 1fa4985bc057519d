"""What the candidates themselves show: their agreements split into matches and others, as in Fellegi and Sunter."""

import numpy as np
from rapidfuzz import fuzz, process
from scipy.special import expit, logit

from verl_puer.data.pairs import Floats, Pairs, Rows
from verl_puer.features.store import FeatureStore

LEVELS = 30, 50, 65, 80, 90, 100  # of a field's agreement, out of 100
BLANK = len(LEVELS) + 1
STEPS = 20
# Left alone, the mixture may settle on another split, such as same town against other town. So each of its steps keeps
# this share of the given log-odds, and the result keeps more.
KEPT_IN_STEPS, KEPT_IN_RESULT = 0.5, 0.7


def with_mixture(store: FeatureStore, pairs: Pairs, log_odds: Floats) -> Floats:
    """Lower the log-odds of the pairs that a mixture doubts, which expectation-maximisation fits from those log-odds.

    It raises none, since it counts twice what two fields both say, and would make matches of siblings.
    """
    if not len(pairs) or len(store.link.alignment) < 2:
        return log_odds
    fields, chance = [_levels(store, pairs, *columns) for columns in store.link.alignment], expit(log_odds)
    for _ in range(STEPS):
        own = logit(chance.mean()) + sum(_match_weights(levels, chance)[levels] for levels in fields)
        chance = expit(own + KEPT_IN_STEPS * (log_odds - own))
    return np.minimum(log_odds, own + KEPT_IN_RESULT * (log_odds - own))


def _levels(store: FeatureStore, pairs: Pairs, left_column: str, right_column: str) -> Rows:
    once, places = store.distinct_cells(pairs, left_column, right_column)
    left, right = store.left.text(left_column, once.left), store.right.text(right_column, once.right)
    likeness = process.cpdist(left, right, scorer=fuzz.token_sort_ratio)
    return np.where((left == "") | (right == ""), BLANK, np.digitize(likeness, LEVELS))[places]


def _match_weights(levels: Rows, chance: Floats) -> Floats:
    """Return log(m / u) for each level: how much more often matches have it than other pairs. A blank has 0."""
    m, u = (np.bincount(levels, weights, BLANK + 1)[:BLANK] + 1 for weights in (chance, 1 - chance))
    return np.r_[np.log(m / m.sum()) - np.log(u / u.sum()), 0]
