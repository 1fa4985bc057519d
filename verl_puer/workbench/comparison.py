"""What a refit changed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Pairs, Rows
from verl_puer.report.catalogue import Catalogue


@dataclass(frozen=True, eq=False)
class Comparison:
    before: Catalogue
    after: Catalogue
    added_pairs: Pairs
    removed_pairs: Pairs
    added_clusters: Rows  # their ids after it
    removed_clusters: Rows  # their ids before it

    @classmethod
    def of(cls, before: Catalogue, after: Catalogue) -> Self:
        """Both are results on the same tables."""
        pairs = _pairs_only_in(after, before), _pairs_only_in(before, after)
        return cls(before, after, *pairs, _clusters_only_in(after, before), _clusters_only_in(before, after))


def _pairs_only_in(own: Catalogue, other: Catalogue) -> Pairs:
    return own.matches[~other.result.are_matches(own.inputs.task.link, own.matches)]


def _clusters_only_in(own: Catalogue, other: Catalogue) -> Rows:
    """Return the clusters of several rows whose rows are no cluster in the other result, whatever their ids."""
    records = pd.DataFrame({"own": own.ids, "other": other.ids})
    own_size, other_size, shared = (
        records.groupby(by)["own"].transform("size") for by in ("own", "other", ["own", "other"])
    )
    return np.unique(own.ids[(own_size > 1) & ((shared < own_size) | (shared < other_size))])
