"""Sources whose cells have types: data frames, Parquet and JSON Lines."""

import json
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.errors import InputError
from verl_puer.tables.grid import Sheet, check_size, is_blank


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
    return _sheet(name, [str(column) for column in frame.columns], list(rows), "row")


def read_json_lines(text: str, name: str) -> Sheet:
    records, header = [], dict[str, None]()
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                # Numbers stay as they were written, since an id may be one.
                record = json.loads(line, parse_int=str, parse_float=str)
                if not isinstance(record, dict):
                    raise ValueError("this is not an object")
                records.append((number, fields := dict(_flattened(record))))
                # JSON can spell half of a surrogate pair, which is no text.
                "".join([*fields, *fields.values()]).encode()
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(f"{name}, line {number}: {cause}. Write one JSON object on each line.") from error
            header |= dict.fromkeys(fields)
            check_size(name, len(header), len(records))
    rows = [(number, [fields.get(key, "") for key in header]) for number, fields in records]
    return _sheet(name, list(header), rows, "line")


def _values(column: pd.Series) -> Any:
    # Widened to 64 bits, 12.99 would become 12.989999771118164.
    narrow = getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32
    return column.to_numpy(np.float32, na_value=np.nan) if narrow else column.tolist()


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, cell_text(value)


def _sheet(name: str, header: list[str], rows: list[tuple[int, list[str]]], unit: str) -> Sheet:
    if not header:
        raise InputError(f"{name} is empty. It needs a column and at least one row.")
    rows = [(number, row) for number, row in rows if not is_blank(row)]
    return Sheet(name, [header, *(row for _, row in rows)], [0, *(number for number, _ in rows)], unit, headed=True)
