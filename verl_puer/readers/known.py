"""Refuses known pairs that cannot be right."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Pairs
from verl_puer.errors import InputError
from verl_puer.features.store import FeatureStore
from verl_puer.features.vectors import row_dots, unit_rows
from verl_puer.readers.pair_list import PairList

MIN_PAIRS, MAX_PAIRS, RANDOM_ROWS = 5, 200, 50
# A random pair beats half of the random rows, and a match nearly all of them.
MIN_SHARE_BEATEN = 0.7


def distinct_labels(link: Link, listed: PairList) -> Labels:
    """Return each labelled pair once, in the order of the rows."""
    labels, sheet = link.oriented(listed.labelled(link)), listed.sheet
    distinct = link.distinct(labels)
    if not len(link.without_self_pairs(labels).matches):
        raise InputError(f"{sheet.name} holds no match of two different rows. List some pairs that do match.")
    match [listed.first_pair + at for at in contradiction(link, labels)]:
        case [denial, same]:
            first, second = map(sheet.place, sorted([denial, same]))
            raise InputError(f"{sheet.name}: {first} and {second} give one pair opposite labels. Keep one.")
        case [denial, *chain]:
            raise InputError(
                f"{sheet.name}: {sheet.place(denial)} says that two records differ, but the matches on "
                f"{', '.join(map(sheet.place, sorted(chain)))} make them one entity. Correct or drop one of these."
            )
    return distinct[np.argsort(distinct.keys)]


def contradiction(link: Link, labels: Labels) -> list[int]:
    """Return the place of a non-match, then those of a chain of matches that links its records, if there is one."""
    left_entity, right_entity = link.entities(labels.matches)
    records, size = link.dataset.records(link, labels), link.dataset.size
    linked = (left_entity[labels.left] == right_entity[labels.right]) & (records.left != records.right)
    if not (found := np.flatnonzero(linked & ~labels.is_match)[:1].tolist()):
        return []
    pairs, matches = records.tuples(), records.matches
    start, record = pairs[found[0]]
    graph = csr_matrix((np.ones(len(matches)), matches.ends), (size, size))
    _, previous = breadth_first_order(graph, start, directed=False)
    places = {frozenset(pairs[at]): at for at in np.flatnonzero(labels.is_match)[::-1].tolist()}
    while record != start:
        found.append(places[frozenset((record, previous[record]))])
        record = previous[record]
    return found


def check_likeness(store: FeatureStore, listed: PairList) -> None:
    """Refuse matches that look no more alike than random pairs, as they do when their ids mean other rows."""

    def look_alike(pairs: PairList) -> bool:
        matches = store.link.distinct(pairs.labelled(store.link).matches)
        return len(matches) < MIN_PAIRS or _share_beaten(store, matches) >= MIN_SHARE_BEATEN

    if look_alike(listed):
        return
    if listed.swapped().fits(store.link) and look_alike(listed.swapped()):
        fix = "The two columns look swapped: the left id comes first."
    else:
        fix = (
            "Check that their ids mean these tables as they are now, and that the id columns are the right ones "
            "(tables.left_id, tables.right_id). If the pairs are right, set tables.check_known=false."
        )
    raise InputError(f"{listed.sheet.name}: the known matches look no more alike than random pairs. {fix}")


def _share_beaten(store: FeatureStore, matches: Pairs) -> float:
    """Return how often a left record is nearer to its partner than to a random right row. A tie counts as half."""
    matches = matches[:: 1 + len(matches) // MAX_PAIRS]
    random_rows = np.random.default_rng(0).integers(len(store.link.right), size=RANDOM_ROWS)
    lefts, partners, others = (
        unit_rows(store.vocabulary().weigh(table.terms(table.all_columns, "grams")[rows], "grams"))
        for table, rows in ((store.left, matches.left), (store.right, matches.right), (store.right, random_rows))
    )
    leads = row_dots(lefts, partners)[:, None] - (lefts @ others.T).toarray()
    is_other = random_rows != matches.right[:, None]
    if store.link.within_one_table:
        is_other &= random_rows != matches.left[:, None]
    return float(np.heaviside(leads.round(5), 0.5)[is_other].mean()) if is_other.any() else 1.0
