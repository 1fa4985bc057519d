"""Which column of one table corresponds to which of the other."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, vstack

from verl_puer.data.dataset import Alignment
from verl_puer.data.formats import TEXT
from verl_puer.data.numbers import relative_difference
from verl_puer.data.pairs import Pairs
from verl_puer.errors import ConfigError
from verl_puer.features.nearest import nearest_rows
from verl_puer.features.store import FeatureStore
from verl_puer.features.terms import DIMENSIONS
from verl_puer.features.vectors import row_sums, unit_rows

SAME_NAME_BONUS, SAME_CONTENT_BONUS = 0.3, 0.6
MIN_AGREEMENT = 0.15
CLOSE = 0.15  # relative difference
MAX_MATCHES, MAX_NUMBER_MATCHES = 1000, 50
# The other columns are still compared, as part of the whole record.
MAX_ALIGNED = 24
PROBED_ROWS = 300


def align(store: FeatureStore, known: Pairs, named: Sequence[str] | None) -> Alignment:
    """Pair up columns as `named` ("left=right"), or by their names and how well their values agree in matches."""
    names = [list(table.columns) for table in store.link.tables]
    matches = known[:MAX_MATCHES] if len(known) else likely_matches(store)
    lefts, rights = (
        [store.vocabulary().weigh(table.terms((name,), "grams")[rows], "grams") for name in table.all_columns]
        for table, rows in zip(store.sides, matches.ends, strict=True)
    )
    agreement = _agreement(lefts, rights)
    if named is not None:
        chosen = _parse(named, *names)
    elif store.link.within_one_table:
        chosen = [(at, at) for at in range(len(names[0]))]
    else:
        same_name = np.array([[a.casefold() == b.casefold() for b in names[1]] for a in names[0]])
        alike = np.maximum(agreement, _nearness(store, matches))
        chosen = _choose(alike + SAME_NAME_BONUS * same_name)
        if not len(known) and sum(alike[pair] >= MIN_AGREEMENT for pair in chosen) < 2:
            # The likely matches may be strangers who share one value. Where they differ must be compared too.
            chosen = _choose(alike + SAME_NAME_BONUS * same_name + SAME_CONTENT_BONUS * _content_likeness(store))

    def telling(pair: tuple[int, int]) -> float:
        # A name is both agreed on and rare; a year is agreed on but common, and a description is rare but differs.
        a, b = pair
        shared = row_sums(lefts[a].multiply(rights[b]).sqrt())
        return float(agreement[a, b] * np.sqrt(np.median(shared)))

    return tuple((names[0][a], names[1][b]) for a, b in sorted(chosen, key=telling, reverse=True)[:MAX_ALIGNED])


def likely_matches(store: FeatureStore) -> Pairs:
    """Return pairs to stand in for known ones: the closest of some rows' pairs with their nearest rows."""
    link, side = store.link, int(len(store.link.right) < len(store.link.left))
    rows = np.unique(store.sides[side].fingerprints(), return_index=True)[1][:PROBED_ROWS]
    asked, others = (
        unit_rows(store.vocabulary().weigh(terms, "grams"))
        for terms in (
            store.sides[side].terms(link.all_columns[side], "grams")[rows],
            store.sides[1 - side].terms(link.all_columns[1 - side], "grams"),
        )
    )
    # A row finds itself in its own table.
    found, cosines = nearest_rows(asked, others.T.tocsr(), 2 if link.within_one_table else 1)
    ends = rows[found.left], found.right
    nearest = Pairs.at(ends[side], ends[1 - side])[np.argsort(-cosines, kind="stable")]
    nearest = link.distinct(nearest)[: max(len(rows) // 3, 1)]
    return nearest if len(nearest) else Pairs.at([0], [len(link.right) - 1])


def _choose(merit: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Pair columns one to one. One that is left over, such as a second phone, then shares its best partner."""
    from scipy.optimize import linear_sum_assignment

    chosen = list(zip(*(places.tolist() for places in linear_sum_assignment(-merit)), strict=True))
    chosen = [pair for pair in chosen if merit[pair] >= MIN_AGREEMENT]
    lefts, rights = ({pair[side] for pair in chosen} for side in (0, 1))
    spare = [(a, int(merit[a].argmax())) for a in range(merit.shape[0]) if a not in lefts]
    spare += [(int(merit[:, b].argmax()), b) for b in range(merit.shape[1]) if b not in rights]
    return chosen + [pair for pair in spare if merit[pair] >= MIN_AGREEMENT]


def _parse(named: Sequence[str], lefts: list[str], rights: list[str]) -> list[tuple[int, int]]:
    def places(text: str) -> tuple[int, int]:
        # A name may itself hold an equals sign.
        cuts = [(text[:at].strip(), text[at + 1 :].strip()) for at, mark in enumerate(text) if mark == "="]
        for a, b in [*cuts, (text, text)]:
            if a in lefts and b in rights:
                return lefts.index(a), rights.index(b)
        raise ConfigError(
            f"tables.align: cannot read {text!r} as LEFT=RIGHT. "
            f"The left table compares {', '.join(lefts)}, and the right one {', '.join(rights)}."
        )

    return list(dict.fromkeys(map(places, named)))


def _agreement(lefts: list[csr_matrix], rights: list[csr_matrix]) -> NDArray[np.float64]:
    """Return the mean cosine of each left column with each right one, by laying a column's rows end to end."""
    count = lefts[0].shape[0]
    cells = unit_rows(vstack([*lefts, *rights], format="csr")).tocoo()
    places, used = pd.factorize(cells.row.astype(np.int64) % count * DIMENSIONS + cells.col)
    columns = csr_matrix((cells.data, (cells.row // count, places)), (len(lefts) + len(rights), len(used)), float)
    return (columns[: len(lefts)] @ columns[len(lefts) :].T).toarray() / count


def _content_likeness(store: FeatureStore) -> NDArray[np.float64]:
    """Return how alike two columns' n-grams are over all rows, where each is the other's most alike, and else 0."""
    left, right = (
        unit_rows(vstack([csr_matrix(table.terms((name,), "grams").sum(axis=0)) for name in table.all_columns]).sqrt())
        for table in store.sides
    )
    # Any two columns of dates look alike.
    is_text = [np.array([table.formats[name] == TEXT for name in table.columns]) for table in store.link.tables]
    likeness = (left @ right.T).toarray() * np.outer(is_text[0], is_text[1])
    return likeness * (likeness == likeness.max(axis=0)) * (likeness == likeness.max(axis=1, keepdims=True))


def _nearness(store: FeatureStore, matches: Pairs) -> NDArray[np.float64]:
    """Return how much more often two columns of numbers are close in matches than in other pairs."""
    numbers = []
    for table, rows in zip(store.sides, matches[:MAX_NUMBER_MATCHES].ends, strict=True):
        columns = enumerate(map(table.numbers, table.all_columns))
        numbers.append([(at, values[rows]) for at, values in columns if values is not None])
    nearness = np.zeros((len(store.left.all_columns), len(store.right.all_columns)))
    for (a, left), (b, right) in product(*numbers):
        close = relative_difference(left[:, None], right[None, :]) < CLOSE
        nearness[a, b] = close.diagonal().mean() - close.mean()
    return nearness
