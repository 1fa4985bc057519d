"""Rows that hold the same cells, field by field."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.readers.alignment import Alignment, Columns
from verl_puer.data.table import Table, View
from verl_puer.features.text import hashes, squeeze, texts


def are_copies(view: View, pairs: pd.DataFrame, alignment: Alignment | None) -> NDArray[np.bool_]:
    """Return which pairs hold the same cells in the aligned columns, and the same cells in the others.

    Rows of one table need no `alignment`: each column is compared with itself.
    """
    fields = alignment if alignment is not None else tuple((name, name) for name in view.left.columns)
    left, right = (_cells(table, tuple(field[side] for field in fields)) for side, table in enumerate(view.tables))
    return left[pairs["left"].to_numpy()] == right[pairs["right"].to_numpy()]


def first_copies(table: Table) -> NDArray[np.int64]:
    """Return, for each row, the first row that holds the same cells."""
    _, firsts, kinds = np.unique(_cells(table, tuple(table.columns)), return_index=True, return_inverse=True)
    return firsts[kinds]


def _cells(table: Table, aligned: Columns) -> NDArray[np.int64]:
    def text(row: tuple[str, ...]) -> str:
        cells = [" ".join(cell.split()) if squeeze(cell) else "" for cell in row]
        return "\n".join([*cells[: len(aligned)], *sorted(filter(None, cells[len(aligned) :]))])

    names = [*aligned, *(name for name in table.columns if name not in aligned)]
    return table.remember(
        ("cells", aligned), lambda: hashes(map(text, zip(*(texts(table, (name,)) for name in names), strict=True)))
    )
