"""Rows that hold the same cells, field by field."""

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Flags, Pairs, Rows
from verl_puer.data.table import Columns
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.text import hashes, squeeze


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
    def spaced(cell: str) -> str:
        return " ".join(cell.split()) if squeeze(cell) else ""

    def text(cells: tuple[str, ...]) -> str:
        return "\n".join([*cells[: len(aligned)], *sorted(filter(None, cells[len(aligned) :]))])

    names = [*aligned, *(name for name in table.all_columns if name not in aligned)]
    columns = (np.array(list(map(spaced, values.text)), object)[values.of_row] for values in map(table.values, names))
    return table.cache.get_or_compute(("cells", aligned), lambda: hashes(map(text, zip(*columns, strict=True))))
