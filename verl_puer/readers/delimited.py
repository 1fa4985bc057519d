"""CSV and its relatives."""

import csv
import io

from verl_puer.errors import InputError
from verl_puer.readers.sheet import MAX_CELL_CHARACTERS, Sheet, is_blank

DELIMITERS = "\t;,|"  # in a tie, the first wins: commas and bars are also found inside cells
SAMPLE_CHARACTERS = 20_000


def read_delimited(text: str, name: str) -> Sheet:
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    if "\0" in text:
        raise InputError(f"{name} is not a text file, or is UTF-16 with no byte-order mark. Save it as CSV in UTF-8.")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    # CleverCSV's full detector also wants cells of known types, and so cuts names and addresses at their commas.
    sample = text[:SAMPLE_CHARACTERS]
    delimiter = max(DELIMITERS, key=lambda mark: pattern_score(sample, SimpleDialect(mark, '"', ""), eps=0))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if not is_blank(row):
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        misquoted = 'Check its quotation marks: a quoted cell writes each " inside it as "".'
        fix = f"Shorten the cell. {misquoted}" if "limit" in str(error) else misquoted
        raise InputError(f"{name}, line {line}: {error}. {fix}") from error
    return Sheet(name, rows, lines, delimiter=delimiter)
