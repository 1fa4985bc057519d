"""Measures of matching and of blocking, as fractions from 0 to 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from verl_puer.config.blocker import BlockerConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Pairs


@dataclass(frozen=True)
class PairMetrics:
    correct: int
    predicted: int
    actual: int

    @classmethod
    def from_flags(cls, predicted: ArrayLike, actual: ArrayLike) -> Self:
        predicted, actual = np.asarray(predicted, bool), np.asarray(actual, bool)
        return cls(int((predicted & actual).sum()), int(predicted.sum()), int(actual.sum()))

    @classmethod
    def from_groups(cls, predicted: ArrayLike, actual: ArrayLike) -> Self:
        """Count the pairs of records that share a `predicted` group against those that share an `actual` one."""
        rows = pd.DataFrame({"predicted": np.asarray(predicted), "actual": np.asarray(actual)})
        sizes = (rows.groupby(columns).size() for columns in (["predicted", "actual"], "predicted", "actual"))
        return cls(*(int((size * (size - 1) // 2).sum()) for size in sizes))

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.actual, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(self.predicted + self.actual, 1)


def calibration_error(probability: ArrayLike, is_match: ArrayLike) -> float:
    """Return the expected calibration error, in bins 0.1 wide.

    >>> round(calibration_error([0.95, 0.95, 0.25, 0.25], [1, 1, 1, 0]), 2)
    0.15
    """
    chances = np.asarray(probability, float)
    gaps = np.bincount(np.minimum(chances * 10, 9).astype(int), chances - np.asarray(is_match, float))
    return float(np.abs(gaps).sum() / max(len(chances), 1))


def blocking_quality(link: Link, candidates: Candidates, matches: Pairs, config: BlockerConfig) -> pd.DataFrame:
    """Return, for each K up to the one that the Blocker used, the measures of keeping K candidates per left record.

    PC is the share of `matches` that are kept, PQ the share of kept pairs that are in `matches`, and RR the share of
    all pairs that are dropped.
    """
    ranks, rows = matches.look_up(candidates, candidates.rank), []
    for k in range(1, 1 + config.neighbors * (config.growth if candidates.grown.any() else 1)):
        kept = PairMetrics(int((ranks <= k).sum()), int((candidates.rank <= k).sum()), len(matches))
        rows.append((k, kept.recall, kept.precision, 1 - kept.predicted / (len(link.left) * len(link.right))))
    return pd.DataFrame(rows, columns=["K", "PC", "PQ", "RR"])
