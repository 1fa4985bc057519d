"""Which pairs are listed as matches. Within one table, they are the pairs within its entities."""

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Matches, Pairs, Rows, Scores, expand_ranges
from verl_puer.entities.linkage import average_linkage

# A larger entity lists only each row's pair with its first row, since all its pairs would be too many to read.
MAX_FULLY_LISTED = 100


def pairs_within_entities(link: Link, scores: Scores, labels: Labels, cutoff: float, neighbors: int) -> Matches:
    entity = average_linkage(link, scores, scores.probability, labels, cutoff, neighbors)
    pairs = Pairs.union(_pairs_sharing(entity), labels.matches)
    # A pair is as sure as it is by itself, or as its less sure row is of belonging to the entity.
    inside = link.directed(scores[entity[scores.left] == entity[scores.right]])
    total, count = (np.bincount(inside.left, weights, len(entity)) for weights in (inside.probability, None))
    belonging = total / np.maximum(count, 1)
    through_others = np.maximum(np.minimum(belonging[pairs.left], belonging[pairs.right]), cutoff)
    return Matches(*pairs.ends, np.fmax(pairs.look_up(scores, scores.probability), through_others))


def _pairs_sharing(entity: Rows) -> Pairs:
    rows = np.argsort(entity, kind="stable")
    starts, ends = (entity[rows].searchsorted(entity[rows], end) for end in ("left", "right"))
    places = np.arange(len(rows))
    later = np.where((ends - starts <= MAX_FULLY_LISTED) | (places == starts), ends - places - 1, 0)
    firsts, seconds = expand_ranges(places + 1, later)
    return Pairs(rows[firsts], rows[seconds])
