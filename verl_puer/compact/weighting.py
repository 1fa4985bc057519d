"""How much each training example counts."""

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Floats

KNOWN_SHARE = 0.2
MIN_KNOWN_WEIGHT = 50.0


def example_weights(examples: pd.DataFrame) -> Floats:
    """Give each pseudo-label a weight of 1, and the known matches enough that thousands of those cannot drown them.

    Their total has a floor, so that regularisation does not flatten a model trained on a handful.
    """
    matches = examples["label"].to_numpy(bool)
    known = matches & (examples["origin"] == "known").to_numpy()
    total = max(KNOWN_SHARE * matches.sum(), MIN_KNOWN_WEIGHT)
    return np.where(known, max(1.0, total / max(known.sum(), 1)), 1.0)
