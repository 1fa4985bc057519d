"""Differences that set two records apart however alike the rest is, as between twins, or a father and his son."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations

import numpy as np
from rapidfuzz import fuzz, process

from verl_puer.data.pairs import Flags, Floats, Pairs
from verl_puer.features.attributes import attribute_features
from verl_puer.features.store import FeatureStore
from verl_puer.features.text import COMPARED_CHARACTERS, COMPARED_ENDING, squeeze

KINDS = GENERATION, GIVEN_NAME, ENDING, SWAPPED = "generation or sign", "given name", "ending", "order of cells"
# Nothing in the values tells a given name from a town, which may well change, so the column's name must.
GIVEN_NAME_COLUMNS = {"first", "firstname", "fname", "given", "givenname", "forename", "vorname", "prenom", "voornaam"}
SURNAME_COLUMNS = {"last", "lastname", "lname", "surname", "family", "familyname", "nachname", "nom", "achternaam"}
# Out of 100. A text is found in its counterpart if they are this alike, and in another column if some stretch is.
FOUND, FOUND_ELSEWHERE = 75, 85
MAX_INITIALS = 2
# A difference that more of the sure matches have is how these tables are written, and no contradiction.
MAX_SHARE, MIN_SURE = 0.1, 50
# Nor is it one if other sure matches join more than this share of the pairs that have it.
MAX_JOINED_SHARE, MIN_JOINED = 0.2, 2
# Of the sure matches, this share or this many may be twins. Differing surnames are a share of differing given names.
TWIN_SHARE, FEW_TWINS, NOISY_SURNAMES = 0.025, 10, 0.08
MIN_DENIED = 2
DOUBTFUL = 0.2  # the most that a contradicted pair's probability can be


def contradictions(store: FeatureStore, pairs: Pairs, kinds: Iterable[str]) -> dict[str, Flags]:
    """Return, for each of these kinds of contradiction, which pairs have it."""
    return {kind: _TESTS[kind](store, pairs) for kind in kinds}


def telling_kinds(store: FeatureStore, sure: Pairs, known: Pairs, denied: Pairs) -> list[str]:
    """Return the kinds of contradiction that count in these tables.

    No `known` match has one. Either the `sure` matches do not discredit it, or it is in pairs that look like matches
    and that the user has `denied`.
    """
    of_sure, of_known, of_denied = (contradictions(store, pairs, KINDS) for pairs in (sure, known, denied))

    def is_discredited(kind: str) -> bool:
        has_it = of_sure[kind]
        left, right = store.link.entities(sure[~has_it])
        # One misspelt row of a large entity has many such pairs, which count once.
        entities = Pairs.union(Pairs(left[sure.left], right[sure.right])[has_it])
        is_joined = (entities.left == entities.right).sum() > max(MAX_JOINED_SHARE * len(entities), MIN_JOINED)
        is_usual = has_it.sum() > MAX_SHARE * max(len(sure), MIN_SURE)
        # Tables swap cells more often than two people swap names.
        return (
            kind == SWAPPED or is_joined or is_usual or (kind == GIVEN_NAME and _names_are_noisy(store, sure, has_it))
        )

    return [
        kind
        for kind in KINDS
        if not of_known[kind].any() and (of_denied[kind].sum() >= MIN_DENIED or not is_discredited(kind))
    ]


def with_doubt(store: FeatureStore, pairs: Pairs, probability: Floats, kinds: list[str]) -> Floats:
    """Lower the probability of the pairs that have a contradiction of these kinds."""
    probability, higher = probability.copy(), np.flatnonzero(probability > DOUBTFUL)
    for has_it in contradictions(store, pairs[higher], kinds).values():
        probability[higher[has_it]] = DOUBTFUL
    return probability


def _names_are_noisy(store: FeatureStore, sure: Pairs, given_names_differ: Flags) -> bool:
    """Twins are few, and share their surname. If many given names differ, and surnames too, names are replaced."""
    count = given_names_differ.sum()
    is_many = count > max(TWIN_SHARE * len(sure), FEW_TWINS)
    return bool(is_many and _names_differ(SURNAME_COLUMNS, store, sure).sum() >= NOISY_SURNAMES * count)


def _generations_differ(store: FeatureStore, pairs: Pairs) -> Flags:
    return dict(attribute_features(store, pairs))["generation conflicts"] > 0


def _cells_are_swapped(store: FeatureStore, pairs: Pairs) -> Flags:
    swapped, sides = np.zeros(len(pairs), bool), list(zip(store.sides, pairs.ends, strict=True))
    fields = [
        [table.squeezed((column,), rows) for (table, rows), column in zip(sides, columns, strict=True)]
        for columns in store.link.alignment
    ]
    for (left, right), (other_left, other_right) in combinations(fields, 2):
        swapped |= (left == other_right) & (right == other_left) & (left != right) & (left != "") & (right != "")
    return swapped


def _names_differ(called: set[str], store: FeatureStore, pairs: Pairs) -> Flags:
    differ = np.zeros(len(pairs), bool)
    for columns in store.link.alignment:
        if any(squeeze(name.lower()) in called for name in columns):
            ends = list(zip(store.sides, columns, pairs.ends, strict=True))
            names = [table.squeezed((column,), rows) for table, column, rows in ends]
            records = [table.squeezed(table.all_columns, rows) for table, _, rows in ends]
            # A name may be misspelt, cut short, or filed under another column.
            is_absent = [
                (process.cpdist(name, other, scorer=fuzz.partial_ratio) < FOUND_ELSEWHERE)
                & (np.fromiter(map(len, name), int) > MAX_INITIALS)
                for name, other in zip(names, reversed(records), strict=True)
            ]
            differ |= is_absent[0] & is_absent[1] & (process.cpdist(*names, scorer=fuzz.partial_ratio) < FOUND)
    return differ


def _endings_differ(store: FeatureStore, pairs: Pairs) -> Flags:
    """Two long documents from one template share nearly all their words, wherever they really differ."""
    differ = np.zeros(len(pairs), bool)
    for columns in store.link.alignment[:1]:
        texts = [table.columns[column] for table, column in zip(store.link.tables, columns, strict=True)]
        left_is_long, right_is_long = (np.fromiter(map(len, cells), int) > COMPARED_CHARACTERS for cells in texts)
        for at in np.flatnonzero(left_is_long[pairs.left] & right_is_long[pairs.right]).tolist():
            left, right = texts[0][pairs.left[at]], texts[1][pairs.right[at]]
            differ[at] = fuzz.ratio(left[-COMPARED_ENDING:], right[-COMPARED_ENDING:], processor=str.lower) < FOUND
    return differ


_TESTS: dict[str, Callable[[FeatureStore, Pairs], Flags]] = {
    GENERATION: _generations_differ,
    GIVEN_NAME: partial(_names_differ, GIVEN_NAME_COLUMNS),
    ENDING: _endings_differ,
    SWAPPED: _cells_are_swapped,
}
