"""What a co-training may read and may label. By default, that is everything."""

from dataclasses import dataclass, field

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import AnyPairs, Flags, Floats, Labels, Pairs, Scores
from verl_puer.data.rivals import Cardinality
from verl_puer.scoring.calibration import Calibration, log_odds


@dataclass(frozen=True, eq=False)
class Scope:
    """In a cascade, the Judge reads only the doubtful pairs, and labels nothing against the first pass."""

    cardinality: Cardinality | None  # None estimates it in each round
    calibrates: bool
    first_pass: Scores | None = None
    seeds: Labels = field(default_factory=Labels.empty)  # matches that are pseudo-labels from the start
    held_out: Pairs = field(default_factory=Pairs.empty)  # no pair of these records is trained on
    required: Pairs = field(default_factory=Pairs.empty)  # after a first pass, all that is read
    accepted: Pairs = field(default_factory=Pairs.empty)  # by the first pass
    doubtful: Pairs = field(default_factory=Pairs.empty)

    def calibration(self, evidence: Floats, is_known: Flags) -> Calibration:
        return Calibration.fit(evidence, evidence[is_known]) if self.calibrates else Calibration()

    def reads(self, pairs: Pairs) -> Flags:
        return np.ones(len(pairs), bool) if self.first_pass is None else pairs.isin(self.required)

    def unread_logits(self, pairs: Pairs) -> Floats:
        """Return what stands in for the Matcher's log-odds of a pair that is not read."""
        first = Scores.empty() if self.first_pass is None else self.first_pass
        return log_odds(np.nan_to_num(pairs.look_up(first, first.probability)))

    def may_confirm(self, pairs: Pairs) -> Flags:
        return self.reads(pairs) if self.first_pass is None else pairs.isin(self.accepted) & pairs.isin(self.doubtful)

    def may_reject(self, pairs: Pairs) -> Flags:
        return ~pairs.isin(self.accepted) & ~pairs.isin(self.doubtful)

    def trainable(self, link: Link, pairs: AnyPairs) -> AnyPairs:
        """Drop every pair of a held-out record, so that the Judge is measured on judgement and not on memory."""
        return pairs[~pairs.shares_a_row_with(*link.directed(self.held_out).ends)]
