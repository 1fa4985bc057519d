"""CSV and its relatives."""

import csv
import io
from collections import Counter
from itertools import islice

from verl_puer.errors import InputError
from verl_puer.tables.grid import MAX_CELL_CHARACTERS, SAMPLE_ROWS, Sheet, is_blank

DELIMITERS = ",;\t|"
SAMPLE_CHARACTERS = 100_000


def read_delimited(text: str, name: str) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    delimiter = max(DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if not is_blank(row):
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Check its quotation marks: a quoted cell writes each " inside it as "".'
        raise InputError(
            f"{name}, line {line}: {error}. {'Shorten the cell. ' * ('limit' in str(error))}{fix}"
        ) from error
    return Sheet.below_title(name, rows, lines, "line", f"Put quotation marks around a cell that holds {delimiter!r}.")


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """Return how many of the first rows this delimiter splits to one width, and that width."""
    reader = csv.reader(io.StringIO(text[:SAMPLE_CHARACTERS], newline=""), delimiter=delimiter)
    widths = [len(row) for row in islice(reader, SAMPLE_ROWS) if len(row) > 1]
    return max(((count, width) for width, count in Counter(widths).items()), default=(0, 0))
