"""What a Judge's grades are worth, by its answers on pairs whose truth is known or sure."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from verl_puer.data.pairs import TOP_GRADE, Flags, Floats, Rows

GRADES = np.arange(TOP_GRADE + 1)
MIN_TRUST, SIGNIFICANCE = 0.5, 0.01  # of a Judge's lead over chance
# Each grade's worth starts on a line from no to yes, which counts as much as this many answers with that grade.
LINE_WEIGHT = 5
# Some errors are shared by the Judge and the first pass, so no probe shows them.
MAX_LOG_ODDS = 3.25
# The first pass has read the same records as the Judge, so beside a grade it counts for less than it does alone.
FIRST_PASS_WEIGHT = 0.5


@dataclass(frozen=True)
class JudgeCalibration:
    trust: float = 0.0  # how much more often it says yes to a match than to a non-match
    log_odds: list[float] = field(default_factory=lambda: [0.0] * len(GRADES))  # each grade's likelihood ratio

    @classmethod
    def fit(cls, grades: Floats, is_match: Flags) -> Self:
        """Measure each grade's likelihood ratio, unless the grades do not clearly tell the two kinds apart."""
        grades, is_match = grades[~np.isnan(grades)], is_match[~np.isnan(grades)]
        if not cls.can_be_measured(is_match):
            return cls()
        by_kind = grades[is_match], grades[~is_match]
        # The middle lies between the two kinds, so that a model which ranks well but leans one way still counts.
        high, low = map(np.median, by_kind)
        middle = TOP_GRADE / 2 if low < TOP_GRADE / 2 < high else (low + high) / 2
        table = np.array([[(own > middle).sum(), (own <= middle).sum()] for own in by_kind])
        rates = (table + 0.5) / (table.sum(axis=1, keepdims=True) + 1)
        trust = float(rates[0, 0] - rates[1, 0])
        if high <= low or trust < MIN_TRUST or not _is_significant(table):
            return cls()

        for_yes, for_no = np.log(rates[0] / rates[1])
        line = expit(np.interp(GRADES, [grades.min(), middle, grades.max()], [for_no, 0, for_yes]))
        # Both kinds are made to count alike.
        matches, others = (_shares(own) * len(grades) / 2 for own in by_kind)
        seen = matches + others + LINE_WEIGHT
        share = isotonic_regression((matches + LINE_WEIGHT * line) / seen, weights=seen).x
        return cls(trust, logit(share).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS).tolist())

    @staticmethod
    def can_be_measured(is_match: Flags) -> bool:
        """Tell whether a faultless Judge would pass on pairs with these labels."""
        return _is_significant(np.diag([is_match.sum(), (~is_match).sum()]))

    def limited_to(self, distance: float) -> Self:
        """Let no grade outweigh a first pass that is this sure, in log-odds."""
        most = FIRST_PASS_WEIGHT * distance
        return replace(self, log_odds=np.clip(self.log_odds, -most, most).tolist())

    def probability(self, first_pass: Floats, grades: Floats) -> Floats:
        """Return each pair's probability once its grade is counted. Without one, it stays as it is."""
        counted = expit(FIRST_PASS_WEIGHT * logit(first_pass) + np.interp(grades, GRADES, self.log_odds))
        return np.where(np.isnan(grades), first_pass, counted)

    def can_cross(self, first_pass: Floats, cutoff: float) -> Flags:
        """Return which pairs some grade would move across the cut-off."""
        lowest, highest = (self.probability(first_pass, np.full(len(first_pass), end)) for end in (0, TOP_GRADE))
        return np.where(first_pass >= cutoff, lowest < cutoff, highest >= cutoff)


def _shares(grades: Floats) -> Floats:
    return np.bincount(grades.round().astype(int), minlength=len(GRADES)) / len(grades)


def _is_significant(table: Rows) -> bool:
    from scipy.stats import fisher_exact

    return bool(fisher_exact(table, alternative="greater").pvalue <= SIGNIFICANCE)
