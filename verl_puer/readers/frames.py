"""Sources whose cells have types: data frames and Parquet."""

from dataclasses import replace
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.errors import InputError
from verl_puer.readers.sheet import Sheet, check_size, is_blank


def cell_text(value: Any) -> str:
    """Write a value as a person would."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list | tuple | np.ndarray):
        return ", ".join(filter(None, map(cell_text, value.values() if isinstance(value, dict) else value)))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.isna(value):
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    # One missing value turns a column of integers into floats, and 7 must not become "7.0".
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def read_frame(frame: pd.DataFrame, name: str) -> Sheet:
    if any(frame.index.names):
        frame = frame.reset_index(drop=any(level in frame.columns for level in frame.index.names))
    check_size(name, len(frame.columns), len(frame))
    columns = [list(map(cell_text, _values(column))) for _, column in frame.items()]
    rows = enumerate(map(list, zip(*columns, strict=True)), 1)
    integers = tuple(
        str(column).strip() for column, kind in frame.dtypes.items() if pd.api.types.is_integer_dtype(kind)
    )
    return replace(headed_sheet(name, list(map(str, frame.columns)), list(rows), "row"), integers=integers)


def _values(column: pd.Series) -> Any:
    # Widened to 64 bits, 12.99 would become 12.989999771118164.
    narrow = getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32
    return column.to_numpy(np.float32, na_value=np.nan) if narrow else column.tolist()


def headed_sheet(name: str, header: list[str], rows: list[tuple[int, list[str]]], unit: str) -> Sheet:
    """Return a sheet of numbered rows, whose source keeps the names of its columns apart from them."""
    if not header:
        raise InputError(f"{name} is empty. It needs a column and at least one row.")
    rows = [(number, row) for number, row in rows if not is_blank(row)]
    return Sheet(name, [header, *(row for _, row in rows)], [0, *(number for number, _ in rows)], unit, headed=True)
