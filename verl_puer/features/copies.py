"""Rows that hold the same cells, field by field."""

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Flags, Pairs, Rows
from verl_puer.data.table import Columns
from verl_puer.features.store import FeatureStore, TableFeatures


def are_copies(store: FeatureStore, pairs: Pairs) -> Flags:
    """Return which pairs hold the same cells in the aligned columns, and the same cells in the others."""
    link = store.link
    aligned = tuple(left for left, _ in link.alignment), tuple(right for _, right in link.alignment)
    left, right = map(_cells, store.sides, link.all_columns if link.within_one_table else aligned)
    return left[pairs.left] == right[pairs.right]


def later_copies(table: TableFeatures) -> Flags:
    """Return which rows hold the same cells as an earlier one."""
    return pd.Index(_cells(table, table.all_columns)).duplicated()


def _cells(table: TableFeatures, aligned: Columns) -> Rows:
    def hashed() -> Rows:
        combined = np.zeros(len(table.table), np.uint64)
        for at, name in enumerate([*aligned, *(name for name in table.all_columns if name not in aligned)]):
            values = table.values(name)
            # These hashes differ between processes, but are only ever tested for equality.
            cells = np.fromiter((hash(" ".join(text.split())) for text in values.text), np.int64).view(np.uint64)
            # An aligned cell counts in its place, and any other wherever it is.
            placed = pd.util.hash_array(cells + np.uint64(min(at, len(aligned))))
            combined += (placed * (values.lengths > 0))[values.of_row]
        return combined.view(np.int64)

    return table.cache.get_or_compute(("cells", aligned), hashed)
