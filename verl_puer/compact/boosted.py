"""Applies the trees that LightGBM has trained. Its own predictor takes one row at a time, and ten times as long."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from verl_puer.compiled import compiled
from verl_puer.data.pairs import Floats

Array = NDArray[Any]

DEFAULT_LEFT, MISSING_IS_NAN = 2, 8  # bits of a split's `decision_type`
BLOCK = 1024  # rows, whose features stay in the processor's cache through all the trees


@dataclass(frozen=True, eq=False)
class Trees:
    """The splits of all the trees end to end, and likewise their leaves. A child below zero is leaf `~child`."""

    feature_names: list[str]
    arrays: tuple[Array, ...]  # as `_predict` takes them

    @classmethod
    def parse(cls, model: str) -> Self:
        """Read LightGBM's text format, for splits on numbers."""
        head, *trees = (
            dict(line.partition("=")[::2] for line in part.splitlines())
            for part in model.partition("end of trees")[0].split("\nTree=")
        )

        def listed(name: str, kind: type) -> Array:
            return np.array([value for tree in trees for value in tree[name].split()], kind)

        names, leaves = head["feature_names"].split(), listed("num_leaves", np.int64)
        feature = listed("split_feature", np.int64)
        exact, kind = listed("threshold", float), listed("decision_type", int)
        # Rounding down leaves every 32-bit value on its side of the threshold.
        threshold = exact.clip(-1e38, 1e38).astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        nan_goes_left = np.where(kind & MISSING_IS_NAN, kind & DEFAULT_LEFT > 0, exact >= 0)
        left, right = listed("left_child", np.int32), listed("right_child", np.int32)
        values = listed("leaf_value", float)
        return cls(names, (leaves, feature, threshold, nan_goes_left, left, right, values))

    def log_odds(self, features: NDArray[np.float32]) -> Floats:
        """`features` has a column for each of `feature_names`."""
        return _predict(features.T, *self.arrays)


@compiled
def _predict(
    columns: Array,
    leaves: Array,
    feature: Array,
    threshold: Array,
    nan_goes_left: Array,
    left: Array,
    right: Array,
    values: Array,
) -> Floats:
    """A split comes after its parent, so one pass over a tree's splits moves a whole block of rows to their leaves."""
    totals = np.zeros(columns.shape[1])
    for start in range(0, len(totals), BLOCK):
        sums = totals[start : start + BLOCK]
        nodes, split, first_leaf = np.empty(len(sums), np.int32), 0, 0
        for size in leaves:
            nodes[:] = 0 if size > 1 else -1
            for node in range(size - 1):
                column, limit, low, high = columns[feature[split], start:], threshold[split], left[split], right[split]
                if_nan, number = low if nan_goes_left[split] else high, np.int32(node)
                for row in range(len(sums)):
                    child = low if column[row] <= limit else high if column[row] > limit else if_nan
                    nodes[row] = child if nodes[row] == number else nodes[row]
                split += 1
            for row in range(len(sums)):
                sums[row] += values[np.uint64(first_leaf + ~nodes[row])]
            first_leaf += size
    return totals
