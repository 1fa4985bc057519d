"""Keeping a training set within a budget."""

import numpy as np
from numpy.typing import NDArray


def balanced(
    positive: NDArray[np.bool_], limit: int | None, seed: int, first: NDArray[np.bool_] | None = None
) -> NDArray[np.intp]:
    """Return at most `limit` positions, in order, as evenly of both kinds as they allow.

    Within a kind, those flagged `first` are taken before the rest.
    """
    order = np.random.default_rng(seed).permutation(len(positive))
    if first is not None:
        order = order[np.argsort(~first[order], kind="stable")]
    kinds = positive[order]
    turn = np.where(kinds, kinds.cumsum(), (~kinds).cumsum())
    return np.sort(order[np.argsort(turn, kind="stable")][:limit])
