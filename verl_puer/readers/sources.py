"""Opens any file or data frame as a sheet."""

import io
import os
import re
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from verl_puer.errors import InputError
from verl_puer.readers.compressed import unpack
from verl_puer.readers.delimited import read_delimited
from verl_puer.readers.encoding import decode
from verl_puer.readers.frames import read_frame
from verl_puer.readers.json_records import read_json
from verl_puer.readers.sheet import Sheet, check_size
from verl_puer.readers.workbooks import read_workbook


@runtime_checkable
class ArrowFrame(Protocol):
    """A Polars DataFrame, or any other table that Arrow can read."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | ArrowFrame

WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
COMPRESSED = ".gz", ".zip"
PARQUET = ".parquet", ".pq"
JSON = ".json", ".jsonl", ".ndjson"
_WITH_PART = re.compile(r"(.*\.(?:xls[xmb]?|ods|zip))#(.+)", re.IGNORECASE)


def read_sheet(source: Source, name: str, encoding: str | None = None) -> Sheet:
    """Read a file, by its suffix, or a data frame. `name` is what messages call a source that has no path."""
    if isinstance(source, str | os.PathLike):
        sheet = _read_file(os.fspath(source), name, encoding)
    elif isinstance(source, pd.DataFrame):
        sheet = read_frame(source, f"the {name}")
    elif isinstance(source, ArrowFrame):
        sheet = read_frame(pd.DataFrame(_with_exact_types(pa.table(source))), f"the {name}")
    else:
        raise InputError(f"The {name} must be a path, or a pandas or Polars DataFrame, not a {type(source).__name__}.")
    sheet.check_cells()
    return sheet


def stem_of(source: Source) -> str:
    """Return a file's name without its suffixes, or the name of its sheet. A data frame has none."""
    if not isinstance(source, str | os.PathLike):
        return ""
    path, part = _split(os.fspath(source))
    return Path(part or path).name.partition(".")[0]


def _split(path: str) -> tuple[str, str]:
    """Return a file's path, and the sheet or the packed file that is named after a #."""
    named = _WITH_PART.fullmatch(path)
    return (named[1], named[2]) if named else (path, "")


def _read_file(source: str, name: str, encoding: str | None) -> Sheet:
    path, part = _split(source)
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the {name}, {source}: {error.strerror}. Check the path.") from error
    suffix = Path(path).suffix.lower()
    if suffix in COMPRESSED:
        data, inner = unpack(data, path, part)
        path, part, suffix = source, "", Path(inner).suffix.lower()
    # Many programs export tab-separated text as .xls.
    if suffix in WORKBOOKS and not (suffix == ".xls" and b"\t" in data[:200] and b"\0" not in data[:200]):
        return read_workbook(data, path, part)
    if suffix in PARQUET:
        return _read_parquet(data, path)
    text, encoding = decode(data, path, encoding)
    sheet = read_json(text, path, by_line=suffix != ".json") if suffix in JSON else read_delimited(text, path)
    return sheet if encoding == "UTF-8" else sheet.noting(f"read as {encoding} (tables.encoding names another)")


def _read_parquet(data: bytes, path: str) -> Sheet:
    try:
        layout = pq.ParquetFile(io.BytesIO(data)).metadata
        check_size(path, layout.num_columns, layout.num_rows)
        return read_frame(pd.read_parquet(io.BytesIO(data), dtype_backend="pyarrow"), path)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet ({error}). Export it again.") from error


def _with_exact_types(table: pa.Table) -> dict[str, pd.Series]:
    """Polars' own Arrow types are newer than pandas can hold, so only numbers keep theirs."""

    def series(column: pa.ChunkedArray) -> pd.Series:
        if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
            return column.to_pandas()
        return pd.Series(column.to_pylist(), dtype=object)

    return dict(zip(table.column_names, map(series, table.columns), strict=True))
