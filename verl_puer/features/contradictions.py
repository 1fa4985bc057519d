"""Differences that set two records apart however alike the rest is, as between twins, or a father and his son."""

import numpy as np
from rapidfuzz import fuzz, process

from verl_puer.data.pairs import Flags, Floats, Pairs
from verl_puer.features.attributes import attribute_features
from verl_puer.features.store import FeatureStore
from verl_puer.features.text import COMPARED_CHARACTERS, COMPARED_ENDING, squeeze

GENERATION, GIVEN_NAME, ENDING = "generation or sign", "given name", "ending"
# Nothing in the values tells a given name from a town, which may well change, so the column's name must.
GIVEN_NAME_COLUMNS = {"first", "firstname", "fname", "given", "givenname", "forename", "vorname", "prenom", "voornaam"}
# Out of 100. A text is found in its counterpart if they are this alike, and in another column if some stretch is.
FOUND, FOUND_ELSEWHERE = 75, 85
MAX_INITIALS = 2
# A difference that more of the sure matches have is how these tables are written, and no contradiction.
MAX_SHARE, MIN_SURE = 0.1, 50
# Nor is it one if other sure matches join more than this share of the pairs that have it.
MAX_JOINED_SHARE, MIN_JOINED = 0.2, 2
DOUBTFUL = 0.2  # the most that a contradicted pair's probability can be


def contradictions(store: FeatureStore, pairs: Pairs) -> dict[str, Flags]:
    """Return, for each kind of contradiction, which pairs have it."""
    conflicts = dict(attribute_features(store, pairs))["generation conflicts"]
    names, endings = _given_names_differ(store, pairs), _endings_differ(store, pairs)
    return {GENERATION: conflicts > 0, GIVEN_NAME: names, ENDING: endings}


def telling_kinds(store: FeatureStore, sure: Pairs, known: Pairs) -> list[str]:
    """Return the kinds of contradiction that no `known` match has, and that the `sure` matches do not discredit."""
    of_known = contradictions(store, known)

    def is_telling(has_it: Flags) -> bool:
        left, right = store.link.entities(sure[~has_it])
        # One misspelt row of a large entity has many such pairs, which count once.
        entities = Pairs.union(Pairs(left[sure.left], right[sure.right])[has_it])
        joined, is_usual = entities.left == entities.right, has_it.sum() > MAX_SHARE * max(len(sure), MIN_SURE)
        return not is_usual and joined.sum() <= max(MAX_JOINED_SHARE * len(joined), MIN_JOINED)

    return [
        kind for kind, has_it in contradictions(store, sure).items() if not of_known[kind].any() and is_telling(has_it)
    ]


def with_doubt(store: FeatureStore, pairs: Pairs, probability: Floats, kinds: list[str]) -> Floats:
    """Lower the probability of the pairs that have a contradiction of these kinds."""
    probability, higher = probability.copy(), np.flatnonzero(probability > DOUBTFUL)
    for kind, has_it in contradictions(store, pairs[higher]).items():
        if kind in kinds:
            probability[higher[has_it]] = DOUBTFUL
    return probability


def _given_names_differ(store: FeatureStore, pairs: Pairs) -> Flags:
    differ = np.zeros(len(pairs), bool)
    for columns in store.link.alignment:
        if any(squeeze(name.lower()) in GIVEN_NAME_COLUMNS for name in columns):
            ends = list(zip(store.sides, columns, pairs.ends, strict=True))
            names = [table.squeezed((column,))[rows] for table, column, rows in ends]
            records = [table.squeezed(table.all_columns)[rows] for table, _, rows in ends]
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
        ends = zip(store.link.tables, columns, pairs.ends, strict=True)
        texts = ([table.columns[column][row] for row in rows.tolist()] for table, column, rows in ends)
        for at, (left, right) in enumerate(zip(*texts, strict=True)):
            if min(len(left), len(right)) > COMPARED_CHARACTERS:
                differ[at] = fuzz.ratio(left[-COMPARED_ENDING:], right[-COMPARED_ENDING:], processor=str.lower) < FOUND
    return differ
