"""The last step of scoring: a Judge grades the doubtful pairs, and its grades move their probabilities."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.special import expit

from verl_puer.data.pairs import TOP_GRADE, Candidates, Evidence, Flags, Floats, Pairs, Scores
from verl_puer.features.copies import are_copies
from verl_puer.inputs import Rules
from verl_puer.roles import Roles
from verl_puer.scoring.context import Context, Records
from verl_puer.scoring.grades import JudgeCalibration
from verl_puer.scoring.model import CoTrained
from verl_puer.scoring.reading import Reader

# Distances from the cut-off, in log-odds: of a doubtful pair, and beyond which no grade could change an answer.
DOUBTFUL, MAX_REACH = 2.0, 7.5


class Grader(Protocol):
    """Who plays the Judge."""

    max_pairs: int  # that one command may ask about
    usage: Counter[str]

    @property
    def settings(self) -> object:
        """Everything that decides the grades."""

    def can_grade(self, pairs: Pairs, records: Records) -> Flags: ...

    def plan(self, pairs: Pairs, records: Records) -> str:
        """Say what grading these pairs would cost, or nothing if it is free."""

    def grade(self, pairs: Candidates, context: Context, records: Records) -> Floats:
        """Return grades from 0 (surely different) to 9 (surely the same), or NaN where there is no answer."""


@dataclass
class TrainedGrader:
    """The Matcher and the Selector of a cascade's second co-training."""

    roles: Callable[[], Roles]  # called only if there is something to read
    trained: CoTrained
    max_pairs: int = 2**62
    usage: Counter[str] = field(default_factory=Counter)
    settings: object = None

    def can_grade(self, pairs: Pairs, records: Records) -> Flags:
        return np.ones(len(pairs), bool)

    def plan(self, pairs: Pairs, records: Records) -> str:
        return ""

    def grade(self, pairs: Candidates, context: Context, records: Records) -> Floats:
        return as_grades(Reader(self.roles(), self.trained, records).read(pairs, context), self.trained)


def as_grades(evidence: Evidence, trained: CoTrained) -> Floats:
    return TOP_GRADE * expit(evidence.combined(trained.selector_weight))


def with_grades(scores: Scores, grades: Floats, calibration: JudgeCalibration) -> Scores:
    """Move the pairs that have one of these `grades`, and have not been moved by another."""
    is_new = ~np.isnan(grades) & np.isnan(scores.grade)
    probability = np.where(is_new, calibration.probability(scores.probability, grades), scores.probability)
    return replace(scores, probability=probability, grade=np.where(is_new, grades, scores.grade))


def can_change(scores: Scores, rules: Rules, records: Records) -> Flags:
    """Return which pairs a grade could decide: not exact copies, nor those under a hard rule."""
    return ~are_copies(*records.show(Pairs(*scores.ends))) & ~rules.requires(scores) & ~rules.forbids(scores)
