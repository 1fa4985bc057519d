"""Features of word order, for records that are one line of text: there, a word's place stands in for its column."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from verl_puer.data.pairs import Floats, Pairs
from verl_puer.data.table import Columns
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.terms import TERMS, hash_terms
from verl_puer.features.text import squeeze, words
from verl_puer.features.vectors import Vocabulary, row_dots, row_sums, unit_rows

HEAD, TAIL, DECAY = 5, 4, 0.85
# A token's weight, by its place and the line's length. A line starts with the name, and ends with boilerplate.
PLACES: dict[str, Callable[[int, int], float]] = {
    "early": lambda at, length: DECAY**at,
    "head": lambda at, length: at < HEAD,
    "tail": lambda at, length: at >= max(length - TAIL, HEAD),
}


def order_features(store: FeatureStore, pairs: Pairs, vocabulary: Vocabulary) -> Iterator[tuple[str, Floats]]:
    """Yield each feature's name and values."""
    sides = list(zip(store.sides, store.link.main_columns, pairs.ends, strict=True))
    for place, kind in ("early", "grams"), ("early", "words"), ("head", "grams"), ("head", "words"), ("tail", "words"):
        own = [vocabulary.weigh(_placed(table, names, place, kind)[rows], kind) for table, names, rows in sides]
        yield f"{place} {kind} cosine", row_dots(*own) / np.sqrt(row_dots(own[0], own[0]) * row_dots(own[1], own[1]))
        if place != "tail":
            whole = [table.terms(table.all_columns, kind)[rows] for table, _, rows in sides]
            covered = [row_dots(own[side], whole[1 - side]) / row_sums(own[side]) for side in (0, 1)]
            yield f"{place} {kind} less covered", np.minimum(*covered)
            yield f"{place} {kind} more covered", np.maximum(*covered)

    # "max 90" against "max 95" is a contradiction, where "max 90" against nothing is an omission.
    slots, filled = ([_slots(table, names)[part][rows] for table, names, rows in sides] for part in (0, 1))
    common, agreed = row_dots(*slots), row_dots(*filled)
    conflicts = np.maximum(common - agreed, 0)
    yield "neighbours conflict", np.log1p(conflicts)
    yield "neighbours agree", np.log1p(agreed)
    yield "neighbours conflict share", conflicts / common
    yield "neighbours cosine", row_dots(*map(unit_rows, filled))


def _placed(table: TableFeatures, columns: Columns, place: str, kind: str) -> csr_matrix:
    """Return each row's terms, weighted by where they first count."""

    def weigh(line: str) -> dict[str, float]:
        tokens = [token for token in line.split() if squeeze(token)]
        weighted = [(token, PLACES[place](at, len(tokens))) for at, token in enumerate(tokens)]
        return {term: float(weight) for token, weight in reversed(weighted) if weight for term in TERMS[kind](token)}

    return table.cache.get_or_compute(
        ("placed", columns, place, kind), lambda: hash_terms(map(weigh, table.lines(columns)))
    )


def _slots(table: TableFeatures, columns: Columns) -> tuple[csr_matrix, csr_matrix]:
    """Return each row's slots, such as "after max", and the same with the word that fills each."""

    def build() -> tuple[csr_matrix, csr_matrix]:
        rows = [
            [slot for a, b in pairwise(words(line)) for slot in ((f"after {a}", b), (f"before {b}", a))]
            for line in table.lines(columns)
        ]
        slots = hash_terms({slot: 1.0 for slot, _ in row} for row in rows)
        return slots, hash_terms({f"{slot}: {word}": 1.0 for slot, word in row} for row in rows)

    return table.cache.get_or_compute(("slots", columns), build)
