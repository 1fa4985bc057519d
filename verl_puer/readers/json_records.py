"""JSON: an array of records, or one record on each line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from verl_puer.errors import InputError
from verl_puer.readers.frames import cell_text, headed_sheet
from verl_puer.readers.sheet import Sheet, check_size, is_blank

FIX = "Write an array of objects, or one JSON object on each line."
# Numbers stay as they were written, since an id may be one.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def read_json(text: str, name: str, *, by_line: bool) -> Sheet:
    try:
        records = None if by_line and not text.lstrip().startswith("[") else _array(text, name)
        if records is None:
            return _of_objects(_lines(text, name), name, "line")
        if records and all(isinstance(record, list) for record in records):
            return _of_arrays(records, name)
        return _of_objects(enumerate(records, 1), name, "record")
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply. {FIX}") from error


def _array(text: str, name: str) -> list[Any] | None:
    """Return the records of a file that is one JSON value, or None if it has a value on each line."""
    start = len(text) - len(text.lstrip())
    try:
        value, end = _DECODER.raw_decode(text, start) if text.strip() else ([], 0)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: {error.msg}. {FIX}") from error
    if text[end:].strip() or not isinstance(value, dict | list):
        return None
    if isinstance(value, list):
        return value
    # An API's answer wraps its records, as in {"count": 2, "results": [...]}.
    arrays = [part for part in value.values() if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(arrays) == 1:
        return arrays[0]
    if arrays or all(isinstance(part, dict | list) for part in value.values()):
        raise InputError(f"{name} holds one object, and it is unclear where its records are. {FIX}")
    return [value]


def _lines(text: str, name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, _DECODER.decode(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{name}, line {number}: {error.msg}. {FIX}") from error


def _of_objects(values: Iterable[tuple[int, Any]], name: str, unit: str) -> Sheet:
    records, header = [], dict[str, None]()
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(f"{name}, {unit} {number}: this is not an object. {FIX}")
        fields = dict(_flattened(value))
        _check_text([*fields, *fields.values()], f"{name}, {unit} {number}")
        records.append((number, fields))
        header |= dict.fromkeys(fields)
        check_size(name, len(header), len(records))
    rows = [(number, [fields.get(key, "") for key in header]) for number, fields in records]
    return headed_sheet(name, list(header), rows, unit)


def _of_arrays(records: list[list[Any]], name: str) -> Sheet:
    width = max(map(len, records))
    check_size(name, width, len(records))
    rows = {}
    for number, record in enumerate(records, 1):
        row = [*map(cell_text, record), *[""] * (width - len(record))]
        _check_text(row, f"{name}, record {number}")
        if not is_blank(row):
            rows[number] = row
    return Sheet(name, list(rows.values()), list(rows), "record")


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, cell_text(value)


def _check_text(cells: list[str], place: str) -> None:
    try:
        "".join(cells).encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{place}: half of a surrogate pair is no text. Export the file again.") from error
