"""Set operations on frames of pairs, whose `left` and `right` columns hold row positions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
    pairs = pd.concat(frames, ignore_index=True)
    return pairs[~keys(pairs).duplicated()].reset_index(drop=True)


def without_rows(pairs: pd.DataFrame, rows: list[NDArray[np.int64]]) -> pd.DataFrame:
    """Drop the pairs that hold any of these left rows or right rows."""
    if not any(map(len, rows)):
        return pairs
    return pairs[~(pairs["left"].isin(rows[0]) | pairs["right"].isin(rows[1]))]


def mirrored(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.assign(left=pairs["right"], right=pairs["left"])


def look_up(pairs: pd.DataFrame, source: pd.DataFrame, column: str) -> NDArray[np.float64]:
    """Return the value that `source` has for each pair, or NaN."""
    return pd.Series(source[column].to_numpy(np.float64), keys(source)).reindex(keys(pairs)).to_numpy(copy=True)


def by_merit(owners: NDArray[np.int64], merit: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the order that puts each owner's pairs together, best first, and their places, from 0, in that order."""
    order = np.lexsort([-merit, owners])
    return order, np.arange(len(order)) - owners[order].searchsorted(owners[order])
