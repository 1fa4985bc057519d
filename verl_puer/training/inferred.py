"""What the scores so far say of the unlabelled candidates: which match, and which surely do not."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from verl_puer.config.core import Config, TablesConfig
from verl_puer.data.pairs import Labels, Origin, Pairs, Scored, places_by_merit
from verl_puer.data.rivals import Cardinality
from verl_puer.entities.linkage import Linkage, average_linkage
from verl_puer.features.contradictions import telling_kinds, with_doubt
from verl_puer.features.copies import are_copies
from verl_puer.features.sources import duplicate_free_sources, with_source_doubt
from verl_puer.inputs import Task
from verl_puer.scoring.estimates import MIN_KNOWN

# Two entities are surely different if the mean probability of the pairs between them is below this.
SURELY_APART = 0.2
# A table's duplicates come in pairs if this share of the records that seem to have any have just one.
MOSTLY_PAIRS = 0.7
# The pretrained Matcher ties near copies, which the Blocker's similarity tells apart. This brings it to the same scale.
SIMILARITY_SCALE = 10
# The surest pairs are mostly their records' best, so it takes the merely likely ones to show a second match.
PLAUSIBLE_LOGIT, LIKELY_LOGIT, STRONG_LOGIT = -2, 1, 3
# In log-odds. The pretrained Matcher underrates some matches, and its sure ones stand however rare they are.
LEAD_ALLOWANCE, MIN_LEAD = 0.5, -2.0


@dataclass(frozen=True)
class Inferred:
    matches: Labels
    non_matches: Pairs | None = None  # None where the matches' rivals and the far candidates serve instead


def by_entities(task: Task, scored: Scored, neighbors: int, guess: "Guess") -> Inferred:
    """Group one table's records. A pair within an entity matches however unlike it is, which teaches hard cases."""
    probability = with_doubt(task.store, scored, expit(scored.matcher_logit), guess.contradictions)
    probability = with_source_doubt(task.link, scored, probability, guess.duplicate_free)
    entity = average_linkage(task, scored, probability, Linkage(0.5, 0.5, neighbors), Labels.empty())
    entities = task.link.oriented(Pairs(entity[scored.left], entity[scored.right]))
    is_within = entities.left == entities.right
    between = pd.Series(probability).groupby(entities.keys).transform("mean").to_numpy()
    return Inferred(Labels.of(scored[is_within], True, Origin.ENTITY), scored[~is_within & (between < SURELY_APART)])


@dataclass(frozen=True)
class Guess:
    """What the pretrained Matcher makes of the tables, before any training."""

    inferred: Inferred
    cardinality: Cardinality | None = None  # None if each round can estimate it from the known pairs
    contradictions: list[str] = field(default_factory=list)  # the kinds that count in these tables
    max_lead: float | None = None  # of a pair's log-odds over the pretrained Matcher's
    duplicate_free: list[str] = field(default_factory=list)  # tables of `resolve`
    behind_copies: float = 0.0  # see `Decision`


def first_guess(task: Task, pretrained: Scored | None, config: Config) -> Guess:
    """`pretrained` are the pretrained Matcher's scores, if it is used."""
    if pretrained is None:
        return Guess(Inferred(Labels.empty()))
    link, guess = task.link, _what_sets_apart(task, pretrained, config.tables)
    by_known = Cardinality.estimate(link, pretrained, pretrained.similarity, task.known) if len(task.known) else None
    has_many = by_known is not None and not by_known.unique_sides
    if link.within_one_table:
        # Known pairs that were found by a join rank first in any table, so they cannot show that it holds only pairs.
        inferred = by_entities(task, pretrained, config.blocker.neighbors, guess)
        accepted = pretrained[pretrained.matcher_logit > 0]
        partners = np.bincount(link.directed(accepted[accepted.isin(inferred.matches)]).left)
        if has_many or (partners == 1).sum() < MOSTLY_PAIRS * (partners > 0).sum():
            return replace(guess, inferred=inferred, cardinality=Cardinality(0, 0))
    elif has_many:
        return guess

    lists = link.directed(pretrained)
    merit = lists.matcher_logit + SIMILARITY_SCALE * lists.similarity
    left_best, right_best = (places_by_merit(rows, merit) == 0 for rows in lists.ends)
    mutual = link.distinct(lists[left_best & right_best])
    lead = _lead_of_mutual_best(mutual)
    seeds = Inferred(Labels.of(_seeds(task, mutual, lead), True, Origin.PRETRAINED))
    # Co-training comes to take each other's best for a match, also where few have one, so that may add no more.
    max_lead = max(lead + LEAD_ALLOWANCE, MIN_LEAD) if len(task.labels.matches) < MIN_KNOWN else None
    if max_lead is not None:
        guess = replace(guess, behind_copies=_behind_copies(task, pretrained, mutual))
    if link.within_one_table:
        return replace(guess, inferred=seeds, cardinality=by_known or Cardinality(1, 1), max_lead=max_lead)
    likely = (lists.matcher_logit > LIKELY_LOGIT) & (left_best | right_best)
    shares = (float(best[likely].mean()) if likely.any() else 1.0 for best in (left_best, right_best))
    return replace(guess, inferred=seeds, cardinality=None if by_known else Cardinality(*shares), max_lead=max_lead)


def _what_sets_apart(task: Task, pretrained: Scored, tables: TablesConfig) -> Guess:
    """Return a guess of just the contradictions that count, and of the duplicate-free tables."""
    sure, plausible = (pretrained[pretrained.matcher_logit > least] for least in (STRONG_LOGIT, PLAUSIBLE_LOGIT))
    known, denied = task.labels.matches, plausible[plausible.isin(task.labels[~task.labels.is_match])]
    seeming = set(duplicate_free_sources(task.link, sure, known)) - set(tables.with_duplicates)
    kinds, duplicate_free = telling_kinds(task.store, sure, known, denied), seeming | set(tables.duplicate_free)
    return Guess(Inferred(Labels.empty()), contradictions=kinds, duplicate_free=sorted(duplicate_free))


def _seeds(task: Task, mutual: Scored, lead: float) -> Scored:
    """Return the first matches, of the pairs whose records are each other's best."""
    # The pairs just below even odds are underrated matches, unless more pairs yet are plain non-matches.
    below = mutual.matcher_logit[mutual.matcher_logit <= 0]
    are_underrated = 2 * (below > PLAUSIBLE_LOGIT).sum() > len(below)
    chosen = mutual[mutual.matcher_logit + (max(lead, 0) if are_underrated else 0) > 0]
    if len(chosen) or len(task.labels.matches):
        return chosen
    # Where nothing looks like a match, the roles train on the likeliest pair, and `max_lead` keeps it from matching.
    return mutual[np.argsort(-mutual.matcher_logit, kind="stable")[:1]]


def _behind_copies(task: Task, pretrained: Scored, mutual: Scored) -> float:
    """Return how many other pairs look like matches for each first match, if the first are mostly exact copies."""
    likely = mutual[mutual.matcher_logit > 0]
    if 2 * are_copies(task.store, likely).sum() <= len(likely):
        return 0.0
    others = pretrained.without(mutual)
    others = others[(others.matcher_logit > 0) & ~are_copies(task.store, others)]
    return float(expit(others.matcher_logit).sum() / len(likely))


def _lead_of_mutual_best(mutual: Scored) -> float:
    """Return the log-odds that two records which are each other's best look like a match, in these tables."""
    likely = (mutual.matcher_logit > 0).sum()
    return float(np.log((likely + 1) / (len(mutual) - likely + 1)))
