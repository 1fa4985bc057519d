"""Opens any file or data frame as a sheet."""

import io
import os
import re
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from bs4 import UnicodeDammit

from verl_puer.errors import InputError
from verl_puer.tables.delimited import read_delimited
from verl_puer.tables.excel import read_workbook
from verl_puer.tables.grid import Sheet, check_size
from verl_puer.tables.typed import read_frame, read_json_lines


@runtime_checkable
class ArrowFrame(Protocol):
    """A Polars DataFrame, or any other table that Arrow can read."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | ArrowFrame

_WORKBOOK = re.compile(r"(.*\.xls[xm])(?:#(.+))?", re.IGNORECASE)


def read_sheet(source: Source, name: str) -> Sheet:
    """Read a file, by its suffix, or a data frame. `name` is what messages call a source that has no path."""
    if isinstance(source, str | os.PathLike):
        sheet = _read_file(os.fspath(source), name)
    elif isinstance(source, pd.DataFrame):
        sheet = read_frame(source, f"the {name}")
    elif isinstance(source, ArrowFrame):
        sheet = read_frame(pd.DataFrame(_with_exact_types(pa.table(source))), f"the {name}")
    else:
        raise InputError(f"The {name} must be a path, or a pandas or Polars DataFrame, not a {type(source).__name__}.")
    sheet.check_cells()
    return sheet


def _read_file(path: str, name: str) -> Sheet:
    workbook, suffix = _WORKBOOK.fullmatch(path), Path(path).suffix.lower()
    try:
        data = Path(workbook[1] if workbook else path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the {name}, {path}: {error.strerror}. Check the path.") from error
    if workbook:
        return read_workbook(data, workbook[1], workbook[2] or "")
    if suffix in (".parquet", ".pq"):
        try:
            layout = pq.ParquetFile(io.BytesIO(data)).metadata
            check_size(path, layout.num_columns, layout.num_rows)
            return read_frame(pd.read_parquet(io.BytesIO(data), dtype_backend="pyarrow"), path)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"Cannot read {path} as Parquet ({error}). Export it again.") from error
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8, or as .xlsx or .parquet.")
    return read_json_lines(text, path) if suffix in (".jsonl", ".ndjson", ".json") else read_delimited(text, path)


def _with_exact_types(table: pa.Table) -> dict[str, pd.Series]:
    """Polars' own Arrow types are newer than pandas can hold, so only floats keep theirs."""
    return {
        name: column.to_pandas() if pa.types.is_floating(column.type) else pd.Series(column.to_pylist(), dtype=object)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
