"""Which column of one table corresponds to which of the other."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix

from verl_puer.tables.numbers import number_values, relative_difference
from verl_puer.tables.table import Table, View
from verl_puer.tables.vectors import Vocabulary, row_dots, row_sums, term_matrix, unit_rows

# Pairs of (left column, right column), the most telling first.
Alignment = tuple[tuple[str, str], ...]
Columns = tuple[str, ...]

SAME_NAME_BONUS = 0.3
MIN_AGREEMENT = 0.15
CLOSE = 0.15  # relative difference
MAX_MATCHES = 1000


def align(view: View, matches: pd.DataFrame) -> Alignment:
    """Pair up columns by their names and by how well their values agree in known matches."""
    left_names, right_names = list(view.left.columns), list(view.right.columns)
    vocabulary, matches = Vocabulary.fit(view), matches.head(MAX_MATCHES)

    def weighted(table: Table, name: str, side: str) -> csr_matrix:
        return vocabulary.weigh(term_matrix(table, (name,), "grams")[matches[side].to_numpy()], "grams")

    lefts = [weighted(view.left, name, "left") for name in left_names]
    rights = [weighted(view.right, name, "right") for name in right_names]
    agreement = np.array([[row_dots(unit_rows(a), unit_rows(b)).mean() for b in rights] for a in lefts])
    nearness = np.zeros_like(agreement)
    for (a, left), (b, right) in product(enumerate(left_names), enumerate(right_names)):
        values = number_values(view.left, left), number_values(view.right, right)
        if values[0] is not None and values[1] is not None:
            nearness[a, b] = _nearness(values[0][matches["left"]], values[1][matches["right"]])
    same_name = np.array([[a.casefold() == b.casefold() for b in right_names] for a in left_names])
    merit = np.maximum(agreement, nearness) + SAME_NAME_BONUS * same_name
    chosen = [(a, b) for a, b in zip(*linear_sum_assignment(-merit), strict=True) if merit[a, b] >= MIN_AGREEMENT]

    def telling(pair: tuple[int, int]) -> float:
        # A name is both agreed on and rare; a year is agreed on but common, and a description is rare but differs.
        a, b = pair
        shared = row_sums(lefts[a].multiply(rights[b]).sqrt())
        return float(agreement[a, b] * np.sqrt(np.median(shared)))

    return tuple((left_names[a], right_names[b]) for a, b in sorted(chosen, key=telling, reverse=True))


def _nearness(left: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    """Return how much more often two columns of numbers are close in matches than in other pairs."""
    close = relative_difference(left[:, None], right[None, :]) < CLOSE
    return float(close.diagonal().mean() - close.mean())


def main_columns(view: View, alignment: Alignment) -> tuple[Columns, Columns]:
    """Return each side's most telling column, or all of its columns where none is aligned."""
    if not alignment:
        return tuple(view.left.columns), tuple(view.right.columns)
    return (alignment[0][0],), (alignment[0][1],)
