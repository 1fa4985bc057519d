"""Which columns of a file of pairs hold the left id and the right id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from verl_puer.data.table import key_of, plain_id
from verl_puer.readers.columns import counts_up, name_words
from verl_puer.readers.pair_labels import MAX_VERDICTS, is_index_name, is_label_name, label_of
from verl_puer.readers.sheet import Sheet

SIDE_WORDS = {"left": 0, "ltable": 0, "lhs": 0, "right": 1, "rtable": 1, "rhs": 1}
# These tell the sides apart only if two names differ in nothing else, as `id_l` and `id_r` do.
SIDE_MARKS = [("l", "r"), ("a", "b"), ("x", "y"), ("1", "2"), ("source", "target")]
ID_WORDS = {"id", "key", "ref", "sku", "code", "no", "number", "row", "index", "uid", "uuid"}
KEY_COLUMNS = "left_table", "left_id", "right_table", "right_id"
COUNTER_NAMES = {"id", "n", "no", "nr", "number"}

_WORDS_OR_SCORE = re.compile(r" |^\d*[.,]\d*[1-9]|^\D+$")


@dataclass(frozen=True)
class TableNames:
    """What a header may call a table: by its file, or by one of its columns."""

    stem: str
    columns: Sequence[str]
    sources: Sequence[str] = ()  # the names of the tables of `resolve`


def with_keys(sheet: Sheet, sources: Sequence[str]) -> Sheet:
    """Where a file of pairs gives each id's table, make the two one key, as in `crm:17`."""
    header = ["_".join(name_words(name)) for name in sheet.rows[0]]
    if is_named := set(KEY_COLUMNS) <= set(header):
        places = list(map(header.index, KEY_COLUMNS))
    elif len(header) >= len(KEY_COLUMNS) and all(sheet.rows[-1][at].strip() in sources for at in (0, 2)):
        places = [0, 1, 2, 3]
    else:
        return sheet
    rest, rows = [at for at in range(len(header)) if at not in places], []
    for row in sheet.rows:
        left_table, left_id, right_table, right_id = (row[at].strip() for at in places)
        keys = key_of(left_table, plain_id(left_id)), key_of(right_table, plain_id(right_id))
        rows.append([*keys, *(row[at] for at in rest)])
    if headed := is_named or sheet.rows[0][0].strip() not in sources:
        rows[0][:2] = "left_id", "right_id"
    return replace(sheet, rows=rows, headed=headed)


def id_columns(sheet: Sheet, tables: Sequence[TableNames], *, named: bool) -> tuple[int, int]:
    """Return the places of the left id and the right id: by the header's names if there is one, or else by order."""
    names = sheet.rows[0] if named else [""] * len(sheet.rows[0])
    sides = [_side(name, names, tables) for name in names]
    by_side = [[at for at, found in enumerate(sides) if found == side] for side in (0, 1)]
    by_id_name = [[at for at in places if _names_an_id(names[at])] for places in by_side]
    if all(by_id_name):
        return by_id_name[0][0], by_id_name[1][0]
    places = list(range(len(names)))
    while len(places) > 2 and _precedes_the_ids(sheet, places, named):
        del places[0]
    first, second = places[:2]
    if all(by_side) and sides[first] is not None and sides[first] == sides[second]:
        return by_side[0][0], by_side[1][0]
    swapped = (sides[first], sides[second]) in ((1, 0), (1, None), (None, 0))
    return (second, first) if swapped else (first, second)


def describes_a_record(name: str, tables: Sequence[TableNames]) -> bool:
    """Tell whether a column is one of a table's, as `left_title` and `title_r` may be."""
    marks = {*SIDE_WORDS, *(mark for pair in SIDE_MARKS for mark in pair)}
    words = [word for word in name_words(name) if word not in marks]
    is_marked = 0 < len(words) < len(name_words(name))
    return is_marked and any(words == name_words(column) for table in tables for column in table.columns)


def _side(name: str, header: list[str], tables: Sequence[TableNames]) -> int | None:
    """Return the side that a column's name speaks of, by the surest sign that it has."""
    words = name_words(name)
    stems = [{word.removesuffix("s") for word in name_words(table.stem) if len(word) > 2} for table in tables]
    signs = [
        {SIDE_WORDS[word] for word in words if word in SIDE_WORDS},
        {side for side, stem in enumerate(stems) if stem & {word.removesuffix("s") for word in words}},
        {side for side, table in enumerate(tables) if words and words in map(name_words, table.columns)},
        {side for side in (0, 1) if _has_twin(words, side, header)},
    ]
    return next((sides.pop() for sides in signs if len(sides) == 1), None)


def _has_twin(words: list[str], side: int, header: list[str]) -> bool:
    twins = [
        [marks[1 - side] if word == marks[side] else word for word in words]
        for marks in SIDE_MARKS
        if marks[side] in words
    ]
    return not "".join(words).isdigit() and any(name_words(name) in twins for name in header)


def _names_an_id(name: str) -> bool:
    words = name_words(name)
    return not ID_WORDS.isdisjoint(words) or (len(words) == 1 and words[0] in SIDE_WORDS)


def _precedes_the_ids(sheet: Sheet, places: list[int], named: bool) -> bool:
    """Tell whether the first of these columns is a label or an index, so that the ids are in the next two."""
    header = sheet.rows[0]
    first, _, third = ([row[at].strip() for row in sheet.rows[int(named) :]] for at in places[:3])
    if named and is_label_name(header[places[0]]) and 2 * list(map(label_of, first)).count(None) < len(first):
        return True
    if not all(third) or None not in map(label_of, third):
        return False
    only_labels = len(first) > MAX_VERDICTS and None not in map(label_of, first)
    # The left ids may count up too, before a third column of words or scores.
    before_ids = sum(bool(_WORDS_OR_SCORE.search(cell)) for cell in third) < len(third) / 2
    is_counter = counts_up(first) and before_ids and (not named or header[places[0]].lower() in COUNTER_NAMES)
    return (named and is_index_name(header[places[0]])) or only_labels or is_counter
