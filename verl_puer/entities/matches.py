"""Which pairs are listed as matches. Within one table, they are the pairs within its entities."""

import numpy as np
from scipy.special import expit, logit

from verl_puer.data.pairs import Floats, Labels, Matches, Origin, Pairs, Rows, Scores, expand_ranges
from verl_puer.entities.linkage import NEGLIGIBLE, Linkage, average_linkage
from verl_puer.inputs import Task

# A larger entity lists only each row's pair with its first row, since all its pairs would be too many to read.
MAX_FULLY_LISTED = 100
# Each row of an entity lacks different fields, so the mean of many pairs understates what they show together. The
# cut-off for groups is lower by this much, in log-odds, but not so low that doubtful pairs alone would reach it.
GROUP_ALLOWANCE, MIN_GROUP_CUTOFF = 0.6, 0.25


def pairs_within_entities(
    task: Task, scores: Scores, cutoff: float, neighbors: int, settled: Rows | None = None
) -> Matches:
    group_cutoff = min(max(float(expit(logit(cutoff) - GROUP_ALLOWANCE)), MIN_GROUP_CUTOFF), cutoff)
    required = task.rules.required(scores)
    entity = _entities(task, scores, Linkage(cutoff, group_cutoff, neighbors, settled), required)
    pairs = Pairs.union(pairs_sharing(entity, MAX_FULLY_LISTED), task.labels.matches)
    # A pair is as sure as it is by itself, or as its less sure row is of belonging to the entity.
    inside = task.link.directed(scores[entity[scores.left] == entity[scores.right]])
    total, count = (np.bincount(inside.left, weights, len(entity)) for weights in (inside.probability, None))
    belonging = total / np.maximum(count, 1)
    through_others = np.maximum(np.minimum(belonging[pairs.left], belonging[pairs.right]), cutoff)
    probability = np.fmax(pairs.look_up(scores, scores.probability), through_others)
    return Matches(*pairs.ends, np.where(pairs.isin(required), 1, probability))


def _entities(task: Task, scores: Scores, linkage: Linkage, required: Pairs) -> Rows:
    def grouped(probability: Floats, required: Pairs, forbidden: Pairs) -> Rows:
        ruled = Labels.concat(Labels.of(required, True, Origin.RULE), Labels.of(forbidden, False, Origin.RULE))
        return average_linkage(task, scores, probability, linkage, ruled)

    likely = scores[scores.probability > min(NEGLIGIBLE, linkage.cutoff)]
    forbidden = likely[task.rules.forbids(likely)]
    entity = grouped(scores.probability, required, forbidden)
    if not len(unseen := task.rules.forbidden_within(entity, entity)):
        return entity
    # Rows that were never compared can meet through others. Their entities are made again, with all such pairs known.
    probability = scores.probability * (entity[scores.left] == entity[scores.right])
    required = required[entity[required.left] == entity[required.right]]
    return grouped(probability, required, Pairs.concat(forbidden, unseen))


def pairs_sharing(entity: Rows, max_fully_listed: float = np.inf) -> Pairs:
    """Return the pairs within each entity or, for a larger one, those of its first row."""
    rows = np.argsort(entity, kind="stable")
    starts, ends = (entity[rows].searchsorted(entity[rows], end) for end in ("left", "right"))
    places = np.arange(len(rows))
    later = np.where((ends - starts <= max_fully_listed) | (places == starts), ends - places - 1, 0)
    firsts, seconds = expand_ranges(places + 1, later)
    return Pairs(rows[firsts], rows[seconds])
