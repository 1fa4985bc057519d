"""Writes CSV a column at a time, with quotation marks only where they are needed, and with no formula."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as arrow

from verl_puer.data.formulas import SIGNS, escape


def to_csv(rows: pd.DataFrame) -> bytes:
    """Return a CSV file of these rows, in UTF-8."""
    names = pa.array([escape(str(name)) for name in rows.columns], pa.large_string())
    columns = [pa.concat_arrays([names[at : at + 1], _as_text(rows.iloc[:, at])]) for at in range(len(names))]
    # A line of one blank cell would be no line at all.
    columns = [_quoted(cells, r'[",\r\n]' if len(names) > 1 else r'[",\r\n]|^$') for cells in columns]
    lines = _joined(_joined(*columns, between=","), _text("\n"))
    _, starts, content = lines.buffers()
    return content[: np.frombuffer(starts, np.int64)[len(lines)]].to_pybytes()


def _as_text(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iufb":
        numbers, distinct = pd.factorize(column, use_na_sentinel=False)
        return pa.array(["" if pd.isna(one) else str(one) for one in distinct.array], pa.large_string()).take(numbers)
    cells = pa.table([column.astype("string").fillna("")], ["cells"])["cells"].cast(pa.large_string()).combine_chunks()
    return _rewritten(cells, f"^[^0-9A-Za-z]*[{SIGNS}]", escape)


def _quoted(cells: pa.Array, pattern: str) -> pa.Array:
    return _rewritten(cells, pattern, lambda cell: '"' + cell.replace('"', '""') + '"')


def _rewritten(cells: pa.Array, pattern: str, rewrite: Callable[[str], str]) -> pa.Array:
    """Rewrite the few cells that match a pattern, without making Python strings of the rest."""
    is_found = arrow.match_substring_regex(cells, pattern)
    found = pa.array(map(rewrite, cells.filter(is_found).to_pylist()), pa.large_string())
    return arrow.replace_with_mask(cells, is_found, found) if len(found) else cells


def _joined(*columns: pa.Array | pa.Scalar, between: str = "") -> pa.Array:
    return arrow.binary_join_element_wise(*columns, _text(between))


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
