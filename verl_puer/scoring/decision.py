"""From probabilities to matches: the cut-off, an enforced cardinality, and the user's labels."""

from dataclasses import dataclass, field, replace

import numpy as np

from verl_puer.config.core import DecisionConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Flags, Floats, Labels, Matches, Pairs, Rows, Scores
from verl_puer.data.rivals import Cardinality
from verl_puer.entities.matches import pairs_within_entities
from verl_puer.inputs import Task
from verl_puer.scoring.estimates import cutoff_for_precision

MIN_CUTOFF, EVEN_ODDS = 0.25, 0.5


@dataclass(frozen=True)
class Decision:
    cutoff: float
    cardinality: Cardinality
    enforced: bool  # a record on a unique side gets one match at most
    neighbors: int  # K
    contradictions: list[str] = field(default_factory=list)  # the kinds that make a pair doubtful in these tables
    max_lead: float | None = None  # of a pair's log-odds over the pretrained Matcher's
    duplicate_free: list[str] = field(default_factory=list)  # the tables of `resolve` that seem to be
    depth: int | None = None  # of the lists, where a sample has shown that they may be shorter than K
    # A run that has learned from exact copies rejects all else. For each match, so many other pairs looked like one.
    behind_copies: float = 0.0

    @property
    def enforced_sides(self) -> list[int]:
        return self.cardinality.unique_sides if self.enforced else []

    def matches(self, task: Task, scores: Scores, settled: Rows | None = None) -> Matches:
        """Return the pairs that match. A rule overrules the probability, and a label overrules both.

        In one table, the rows that share a number in `settled` are an entity already.
        """
        link, labels = task.link, task.labels
        if link.within_one_table and not self.enforced_sides:
            return pairs_within_entities(task, scores, self.cutoff, self.neighbors, settled)
        ruled = task.rules.required(scores).without(labels)
        rest = scores[scores.probability >= self.cutoff].without(labels).without(ruled)
        rest = rest[~task.rules.forbids(rest)]
        accepted = rest[self.accept(link, rest, Pairs.concat(labels.matches, ruled))]
        is_chosen = scores.isin(Pairs.concat(labels.matches, accepted))
        if link.within_one_table:
            chosen = replace(scores, probability=scores.probability * is_chosen)
            return pairs_within_entities(task, chosen, self.cutoff, self.neighbors)
        # A pair that was answered since the last fit may never have been scored.
        certain = Pairs.concat(ruled, labels.matches.without(scores))
        return Matches.concat(scores[is_chosen].as_matches(), Matches(*certain.ends, np.ones(len(certain))))

    def accept(self, link: Link, scores: Scores, held: Pairs) -> Flags:
        """Return which pairs pass. Where that is enforced, the likeliest take the records that `held` leaves free."""
        accepted = scores.probability >= self.cutoff
        if not self.enforced_sides:
            return accepted

        def records(pairs: Pairs) -> list[set[tuple[str, int]]]:
            return [{(link.tables[side].name, pair[side]) for side in self.enforced_sides} for pair in pairs.tuples()]

        taken = set[tuple[str, int]]().union(*records(held))
        order = np.flatnonzero(accepted)[np.argsort(-scores.probability[accepted], kind="stable")]
        for at, wanted in zip(order, records(scores[order]), strict=True):
            accepted[at] = taken.isdisjoint(wanted)
            if accepted[at]:
                taken |= wanted
        return accepted


def best_cutoff(probability: Floats) -> float:
    """Return the cut-off that maximises the expected F1. A pair helps if its probability is over half of that F1."""
    ranked = np.sort(probability)[::-1]
    return max(float((np.cumsum(ranked) / (np.arange(1, len(ranked) + 1) + ranked.sum())).max()), MIN_CUTOFF)


def chosen_cutoff(scores: Scores, labels: Labels, config: DecisionConfig, usual: float) -> float:
    """Return the cut-off that the user asked for, or else the `usual` one."""
    if config.min_precision:
        return max(cutoff_for_precision(scores.without(labels).probability, config.min_precision), usual)
    return config.cutoff or usual
