"""Set operations on frames of pairs, whose `left` and `right` columns hold row positions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

SIDES = ["left", "right"]


def no_pairs() -> pd.DataFrame:
    return pd.DataFrame({side: np.zeros(0, np.int64) for side in SIDES})


def keys(pairs: pd.DataFrame) -> pd.Index:
    """Return one integer for each pair."""
    return pd.Index(pairs["left"].to_numpy(np.int64) << 32 | pairs["right"].to_numpy(np.int64))


def among(pairs: pd.DataFrame, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Return which of `pairs` are in `others`."""
    return keys(pairs).isin(keys(others))


def union(*frames: pd.DataFrame) -> pd.DataFrame:
    """Return each pair once, as the first frame that holds it has it."""
    return pd.concat(frames).drop_duplicates(SIDES, ignore_index=True)


def look_up(pairs: pd.DataFrame, source: pd.DataFrame, column: str) -> NDArray[np.float64]:
    """Return the value that `source` has for each pair, or NaN."""
    return pd.Series(source[column].to_numpy(np.float64), keys(source)).reindex(keys(pairs)).to_numpy(copy=True)


def entities(matches: pd.DataFrame, left_size: int, right_size: int) -> list[NDArray[np.int64]]:
    """Number the rows of both tables so that records connected by `matches` share a number."""
    size = left_size + right_size
    edges = coo_matrix((np.ones(len(matches)), (matches["left"], matches["right"] + left_size)), shape=(size, size))
    return np.split(connected_components(edges, directed=False)[1].astype(np.int64), [left_size])
