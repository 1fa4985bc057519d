"""Refuses known pairs that cannot be right."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order

from verl_puer.errors import InputError
from verl_puer.data.pairs import SIDES
from verl_puer.readers.sheet import Sheet
from verl_puer.readers.pair_list import PairList
from verl_puer.data.table import View
from verl_puer.features.vectors import Vocabulary, row_dots, term_matrix, unit_rows

MIN_PAIRS, MAX_PAIRS, RANDOM_ROWS = 5, 200, 50
# A random pair beats half of the random rows, and a match nearly all of them.
MIN_SHARE_BEATEN = 0.7


def distinct_labels(labels: pd.DataFrame, view: View, sheet: Sheet) -> pd.DataFrame:
    """Return each labelled pair once. `labels` is indexed by the rows of `sheet`."""
    labels = view.without_self(view.oriented(labels)).drop_duplicates().sort_values(SIDES, kind="stable")
    if not labels["label"].any():
        raise InputError(f"{sheet.name} holds no match of two different rows. List some pairs that do match.")
    match contradiction(labels, view):
        case [denial, same]:
            first, second = map(sheet.place, sorted([denial, same]))
            raise InputError(f"{sheet.name}: {first} and {second} give one pair opposite labels. Keep one.")
        case [denial, *chain]:
            raise InputError(
                f"{sheet.name}: {sheet.place(denial)} says that two records differ, but the matches on "
                f"{', '.join(map(sheet.place, sorted(chain)))} make them one entity. Correct or drop one of these."
            )
    return labels.reset_index(drop=True)


def contradiction(labels: pd.DataFrame, view: View) -> list[int]:
    """Return the index of a non-match, then those of a chain of matches that links its records, if there is one."""
    matches, denials = labels[labels["label"] == 1], labels[labels["label"] == 0]
    left_entity, right_entity = view.entities(matches)
    denials = denials[left_entity[denials["left"]] == right_entity[denials["right"]]]
    if denials.empty:
        return []
    offset = 0 if view.single else len(view.left)
    ends, size = (matches["left"].tolist(), (matches["right"] + offset).tolist()), offset + len(view.right)
    start, record = denials["left"].iloc[0], denials["right"].iloc[0] + offset
    _, previous = breadth_first_order(csr_matrix((np.ones(len(matches)), ends), (size, size)), start, directed=False)
    by_records = {frozenset(pair): at for at, *pair in zip(matches.index, *ends, strict=True)}
    found = [denials.index[0]]
    while record != start:
        found.append(by_records[frozenset((record, previous[record]))])
        record = previous[record]
    return found


def check_likeness(pairs: PairList, matches: pd.DataFrame, view: View) -> None:
    """Refuse matches that look no more alike than random pairs, as they do when their ids mean other rows."""
    if len(matches) < MIN_PAIRS or _share_beaten(matches, view) >= MIN_SHARE_BEATEN:
        return
    swapped = pairs.swapped()
    if swapped.fits(view) and _share_beaten(swapped.locate(view).loc[matches.index], view) >= MIN_SHARE_BEATEN:
        fix = "The two columns look swapped: the left id comes first."
    else:
        fix = (
            "Check that their ids mean these tables as they are now, and that the id columns are the right ones "
            "(tables.left_id, tables.right_id). If the pairs are right, set tables.check_known=false."
        )
    raise InputError(f"{pairs.sheet.name}: the known matches look no more alike than random pairs. {fix}")


def _share_beaten(matches: pd.DataFrame, view: View) -> float:
    """Return how often a left record is nearer to its partner than to a random right row. A tie counts as half."""
    matches, vocabulary = matches.iloc[:: 1 + len(matches) // MAX_PAIRS], Vocabulary.fit(view)
    random_rows = np.random.default_rng(0).integers(len(view.right), size=RANDOM_ROWS)
    lefts, partners, others = (
        unit_rows(vocabulary.weigh(term_matrix(table, tuple(table.columns), "grams")[np.asarray(rows)], "grams"))
        for table, rows in ((view.left, matches["left"]), (view.right, matches["right"]), (view.right, random_rows))
    )
    leads = row_dots(lefts, partners)[:, None] - (lefts @ others.T).toarray()
    own_rows = matches[SIDES if view.single else ["right"]].to_numpy()
    is_other = (own_rows[:, :, None] != random_rows).all(axis=1)
    return float(np.heaviside(leads.round(5), 0.5)[is_other].mean()) if is_other.any() else 1.0
