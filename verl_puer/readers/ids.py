"""Finds what the known pairs call each row: the cell of some column, or else its number."""

from bisect import bisect
from itertools import product
from statistics import fmean
from typing import NamedTuple

from verl_puer.data.table import plain_id
from verl_puer.errors import InputError
from verl_puer.features.text import grams, normalise
from verl_puer.inputs import AsRead
from verl_puer.readers.columns import name_words
from verl_puer.readers.pair_columns import ID_WORDS
from verl_puer.readers.pair_list import PairList
from verl_puer.readers.shapes import has_digit
from verl_puer.readers.sheet import Sheet

ROW_NUMBER = "(row number)"
SETTINGS = "tables.left_id", "tables.right_id"
PROBES = 50
# One way of counting rows beats another, or beats chance, if it makes the known pairs this many times as alike.
CLEARLY = 1.5


class _Merit(NamedTuple):
    """What speaks for a column as the one with the ids, the weightiest first."""

    ids_found: int
    ids_nearly_found: int
    named_by_the_pairs: bool
    is_called_id: bool
    has_an_id_word: bool
    distinct_cells: int


def find_ids(
    sheets: list[Sheet], chosen: tuple[str | None, ...], pairs: PairList | None
) -> tuple[list[str], list[list[str]]]:
    """Return each table's id column, or ROW_NUMBER, and its ids. `chosen` are the columns that the user has named."""
    sides = [(0,), (1,)] if len(sheets) > 1 else [(0, 1)]
    columns = [_id_column(sheet, chosen[at], pairs, sides[at]) for at, sheet in enumerate(sheets)]
    return columns, _ids_as_the_pairs_count(sheets, columns, pairs)


def _id_column(sheet: Sheet, chosen: str | None, pairs: PairList | None, sides: tuple[int, ...]) -> str:
    """Return the column that holds the ids on these sides of the known pairs, or ROW_NUMBER."""
    names, setting = sheet.header, SETTINGS[sides[0]]
    if chosen is not None:
        if chosen not in (*names, ROW_NUMBER):
            raise InputError(f"{sheet.name} has no column {chosen!r}. Set {setting} to one of: {', '.join(names)}.")
        return chosen
    if pairs is None:
        return _by_name_or_shape(sheet)
    own, other = set().union(*map(pairs.ids, sides)), pairs.ids(1 - sides[0])
    # A spreadsheet may have dropped their zeros, and the other side's ids count so that swapped columns are named.
    loose = [{id_.lstrip("0") for id_ in ids} for ids in (own, other)]

    pair_names = [name_words(pairs.sheet.rows[0][side]) for side in sides]

    def merit(name: str) -> _Merit:
        at, words = names.index(name), set(name_words(name))
        cells = set(map(plain_id, {row[at] for row in sheet.rows[1:]})) - {""}
        found = len(cells & own)
        nearly = 0 if found else max(sum(cell.lstrip("0") in ids for cell in cells) for ids in loose)
        in_header = any(words and words <= set(pair_name) for pair_name in pair_names)
        called_id = not ID_WORDS.isdisjoint(words - {"index", "row"})
        return _Merit(found, nearly, in_header, name.lower() == "id", called_id, len(cells))

    merits = {name: merit(name) for name in names}
    best = max(names, key=merits.__getitem__)
    found, nearly, _, named, _, distinct = merits[best]
    # Ages and house numbers hold small integers too, but they repeat.
    convincing = 2 * max(found, nearly) >= max(len(own) - 1, 1) and distinct >= 0.9 * (len(sheet.rows) - 1)
    counted = sum(id_.isdecimal() and len(id_) < 10 and int(id_) <= sheet.numbers[-1] for id_ in own)
    if not convincing and counted >= max(1, 0.8 * (len(own) - len(sides))):
        return next((name for name in names if name.lower() == "id"), ROW_NUMBER)
    if found or nearly or named:
        return best
    if len(pairs.sheet.rows) == 1:
        raise InputError(f"{pairs.sheet.name} holds no pairs of these tables. List one per line, below the header.")
    raise _not_found(sheet, pairs, sides[0])


def _by_name_or_shape(sheet: Sheet) -> str:
    """Without known pairs, the ids are in the column called id, or in the first that is distinct and looks like ids."""
    for at, name in sorted(enumerate(sheet.header), key=lambda column: column[1].lower() != "id"):
        cells, words = [row[at].strip() for row in sheet.rows[1:]], name_words(sheet.rows[0][at])
        is_called_id = not words or words[-1] in ("id", "key", "ref", "uid", "uuid")
        is_first_and_coded = at == 0 and all(has_digit(cell) and " " not in cell and "@" not in cell for cell in cells)
        if words == ["id"] or ((is_called_id or is_first_and_coded) and len(set(cells) - {""}) == len(cells)):
            return name
    return ROW_NUMBER


def id_column_holding(sheet: Sheet, wanted: set[str]) -> str:
    """Return the id column of a table of `resolve`: the usual one, unless another holds more of the `wanted` ids."""
    usual = _by_name_or_shape(sheet)
    columns = {name: {plain_id(row[at]) for row in sheet.rows[1:]} for at, name in enumerate(sheet.header)}
    found = {name: len(cells & wanted) for name, cells in columns.items() if len(cells) == len(sheet.rows) - 1}
    # Small numbers are in many a column, and may be meant as row numbers.
    if usual == ROW_NUMBER and all(
        id_.isdecimal() and int(id_) < len(sheet.rows) for name in found for id_ in columns[name] & wanted
    ):
        return usual
    return max([usual, *found], key=lambda name: found.get(name, 0))


def is_numbered(read: AsRead) -> bool:
    """Tell whether a table, or any of those of `resolve`, has only row numbers for ids."""
    return ROW_NUMBER in ([layout.id_column for layout in read.layouts] or [read.id_column])


def row_ids(sheet: Sheet, column: str, first: int = 1) -> list[str]:
    """Return the cells of the id column or, if the rows are numbered, their numbers from `first`."""
    if column in sheet.header:
        return column_ids(sheet, column)
    return [str(first + row) for row in range(len(sheet.rows) - 1)]


def _ids_as_the_pairs_count(sheets: list[Sheet], columns: list[str], pairs: PairList | None) -> list[list[str]]:
    """Return each table's ids. People count rows from 1, from 0 or by line, so the known pairs settle which."""
    choices = [
        [column_ids(sheet, column)] if column in sheet.header else _numberings(sheet)
        for sheet, column in zip(sheets, columns, strict=True)
    ]
    if pairs is None or ROW_NUMBER not in columns:
        return [ways[0] for ways in choices]
    probes = [(plain_id(row[0]), plain_id(row[1])) for row in pairs.sheet.rows[: PROBES + 1]]
    wanted = {id_ for pair in probes for id_ in pair}
    records = [
        [{id_: _grams(sheet.rows[at]) for at, id_ in enumerate(map(plain_id, ids), 1) if id_ in wanted} for ids in ways]
        for sheet, ways in zip(sheets, choices, strict=True)
    ]

    def likeness(ways: tuple[int, ...], turn: bool = False) -> float:
        left, right = records[0][ways[0]], records[-1][ways[-1]]
        half = turn * len(probes) // 2
        partners = zip(probes, probes[half:] + probes[:half], strict=True)
        both = [(left.get(a, set()), right.get(b, set())) for (a, _), (_, b) in partners]
        return fmean(len(a & b) / max(len(a | b), 1) for a, b in both)

    scores = {ways: likeness(ways) for ways in product(*(range(len(ways)) for ways in choices))}
    best = next(ways for ways, score in scores.items() if CLEARLY * score >= max(scores.values()))
    if len(probes) > 10 and scores[best] <= CLEARLY * likeness(best, turn=True):
        side = columns.index(ROW_NUMBER)
        raise _not_found(sheets[side], pairs, side, ", and as row numbers they pair unlike rows")
    return [ways[way] for ways, way in zip(choices, best, strict=True)]


def column_ids(sheet: Sheet, column: str) -> list[str]:
    """Return a column's cells, which must be filled and distinct."""
    at, seen = sheet.header.index(column), dict[str, int]()
    ids = [row[at] for row in sheet.rows[1:]]
    for row, id_ in enumerate(map(str.strip, ids), 1):
        if not id_:
            raise InputError(f"{sheet.name}, {sheet.place(row)}: the id is blank. Give it one, or remove the row.")
        if (first := seen.setdefault(id_, row)) != row:
            raise InputError(
                f"{sheet.name}: the id {id_!r} is repeated, on {sheet.place(first)} and {sheet.place(row)}. "
                "Give every row its own id."
            )
    return ids


def _numberings(sheet: Sheet) -> list[list[str]]:
    """Return the ways to number the rows, the most usual first."""
    header, lines = sheet.numbers[0], sheet.numbers[1:]
    # Whoever counted the rows counted a subtotal among them too.
    skipped = sorted(line for line in sheet.skipped if line > header)
    ways = [tuple(at + bisect(skipped, line) for at, line in enumerate(lines, first)) for first in (1, 0, 2)]
    ways += [tuple(line - above for line in lines) for above in (header, header + 1, 0)]
    return [list(map(str, way)) for way in dict.fromkeys(ways)]


def _grams(row: list[str]) -> set[str]:
    return {gram for cell in row for token in normalise(cell).split() for gram in grams(token)}


def _not_found(sheet: Sheet, pairs: PairList, side: int, more: str = "") -> InputError:
    return InputError(
        f"No column of {sheet.name} holds the ids in {pairs.sheet.name}, such as {pairs.sheet.rows[-1][side]!r}{more}. "
        f"Check the known pairs, or name the id column with {SETTINGS[side]}=NAME."
    )
