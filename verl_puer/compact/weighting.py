"""How much each training example counts."""

import numpy as np

from verl_puer.data.pairs import Floats, Labels

KNOWN_SHARE = 0.2
MIN_KNOWN_WEIGHT = 50.0


def example_weights(examples: Labels) -> Floats:
    """Give each pseudo-label a weight of 1, and the known matches enough that thousands of those cannot drown them.

    Their total has a floor, so that regularisation does not flatten a model trained on a handful.
    """
    known = examples.is_known_match
    total = max(KNOWN_SHARE * examples.is_match.sum(), MIN_KNOWN_WEIGHT)
    return np.where(known, max(1.0, total / max(known.sum(), 1)), 1.0)
