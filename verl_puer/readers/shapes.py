"""What a column's cells look like, which tells a record from a title, a header or a line of totals."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

from verl_puer.data.numbers import read_number
from verl_puer.readers.columns import cleaned

SAMPLE_ROWS = 200
SHAPE_CHARACTERS = 200
MOST = 0.8
MIN_CODE_LENGTH = 8
COLUMN_WORDS = frozenset(
    {"id", "ref", "key", "sku", "code", "number", "name", "surname", "first", "last", "title", "description", "brand"}
    | {"company", "address", "street", "city", "town", "country", "postcode", "zip", "email", "phone", "date", "price"}
)

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class ColumnShape:
    """Made from a sample of a column's cells."""

    shapes: Counter[str]
    words: Counter[str]  # in how many cells each is
    numeric: bool  # most cells are numbers, or have digits in a pattern that recurs, as ids and dates do
    always_filled: bool

    @classmethod
    def of(cls, sample: list[str]) -> Self:
        cells = list(filter(None, cleaned(sample)))
        shapes = Counter(map(shape, cells))
        numeric = sum(is_number(cell) or (has_digit(cell) and shapes[shape(cell)] > 1) for cell in cells)
        words = Counter(word for cell in cells for word in set(_words(cell)))
        return cls(shapes, words, numeric >= max(MOST * len(cells), 2), len(cells) == len(sample))

    def fits(self, cell: str) -> bool:
        """Tell whether a cell looks like this column's values."""
        counts = [self.words[word] for word in _words(cell)]
        # Words that most values have, such as "School District", may well name the column.
        particular = any(0 < count <= self.shapes.total() / 2 for count in counts)
        familiar = len(counts) > 1 and particular and 2 * sum(map(bool, counts)) > len(counts)
        return shape(cell) in self.shapes or (familiar and not self.is_named_by(cell))

    def lacks_digits(self, cell: str) -> bool:
        """Tell whether a cell is a word among numbers."""
        return self.numeric and not has_digit(cell) and shape(cell) not in self.shapes

    def is_named_by(self, cell: str) -> bool:
        """Tell whether a cell ends in a usual name of a column, which the values themselves do not hold."""
        return any(word in COLUMN_WORDS and word not in self.words for word in _words(cell)[-1:])


def column_shapes(rows: list[list[str]], width: int) -> list[ColumnShape]:
    sample = rows[:SAMPLE_ROWS]
    return [ColumnShape.of([row[at] if at < len(row) else "" for row in sample]) for at in range(width)]


def shape(cell: str) -> str:
    """Return what a cell has in common with others of its kind: `L12` and `L47` are both `L99`."""
    cell = cell.strip()[:SHAPE_CHARACTERS]
    if " " not in cell and ("@" in cell[1:] or "://" in cell):
        return "an address on the internet"
    if " " not in cell and len(cell) >= MIN_CODE_LENGTH and len(_DIGIT.findall(cell)) > 4:
        return f"a code of {len(cell)} characters"
    return _DIGIT.sub("9", cell)


def has_digit(cell: str) -> bool:
    return bool(_DIGIT.search(cell))


def is_plain_name(cell: str) -> bool:
    """Tell whether a cell has no word but usual names of columns."""
    return bool(_words(cell)) and COLUMN_WORDS.issuperset(_words(cell))


def is_number(cell: str) -> bool:
    return any(read_number(cell))


def _words(cell: str) -> list[str]:
    return _WORD.findall(cell[:SHAPE_CHARACTERS].lower())
