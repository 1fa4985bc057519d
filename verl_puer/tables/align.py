"""Which column of one table corresponds to which of the other."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix

from verl_puer.tables.table import Table, View
from verl_puer.tables.vectors import Vocabulary, row_dots, row_sums, term_matrix, unit_rows

# Pairs of (left column, right column), the most telling first.
Alignment = tuple[tuple[str, str], ...]

SAME_NAME_BONUS = 0.3
MIN_AGREEMENT = 0.1


def align(view: View, matches: pd.DataFrame) -> Alignment:
    """Pair up columns by their names and by how well their values agree in known matches."""
    left_names, right_names = list(view.left.columns), list(view.right.columns)
    vocabulary = Vocabulary.fit(view)

    def weighted(table: Table, name: str, side: str) -> csr_matrix:
        return vocabulary.weigh(term_matrix(table, (name,), "grams")[matches[side].to_numpy()], "grams")

    lefts = [weighted(view.left, name, "left") for name in left_names]
    rights = [weighted(view.right, name, "right") for name in right_names]
    agreement = np.array([[row_dots(unit_rows(a), unit_rows(b)).mean() for b in rights] for a in lefts])
    same_name = np.array([[a.casefold() == b.casefold() for b in right_names] for a in left_names])
    merit = agreement + SAME_NAME_BONUS * same_name
    chosen = [(a, b) for a, b in zip(*linear_sum_assignment(-merit), strict=True) if merit[a, b] >= MIN_AGREEMENT]

    def telling(pair: tuple[int, int]) -> float:
        # A name is both agreed on and rare; a year is agreed on but common, and a description is rare but differs.
        a, b = pair
        shared = row_sums(lefts[a].multiply(rights[b]).sqrt())
        return float(agreement[a, b] * np.sqrt(np.median(shared)))

    return tuple((left_names[a], right_names[b]) for a, b in sorted(chosen, key=telling, reverse=True))


def main_columns(view: View, alignment: Alignment) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return each side's most telling column, or all of its columns where none is aligned."""
    if not alignment:
        return tuple(view.left.columns), tuple(view.right.columns)
    return (alignment[0][0],), (alignment[0][1],)
