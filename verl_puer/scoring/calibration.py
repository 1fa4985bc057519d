"""What the models' log-odds are worth in these tables, measured on the known pairs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax, logit, logsumexp, softmax

from verl_puer.data.pairs import Floats, Labels, Scores, SoftLabels

MAX_LOG_ODDS = 15.0
# What is expected before the known pairs are seen. Pseudo-labels are the clear cases, so a model trained on them is
# too sure of itself, and too strict with hard matches.
SHIFT, SLOPE = 0.8, 0.85
# The shift moves down less readily than up, since known pairs are often the easy ones.
SHIFT_UP, SHIFT_DOWN, SLOPE_SPREAD = 1.2, 0.5, 0.12
# A known pair that the models reject outright is more likely mislabelled than a reason to move the cut-off.
LABEL_NOISE = 1e-3
# The lines that are weighed, and the log-odds below which a pair adds nothing.
SHIFTS, SPREADS, NEGLIGIBLE = np.linspace(-2, 7, 46), np.linspace(-3, 3, 13), -12
EASY_ODDS = 0.05  # that the known pairs are only the easy ones, before they are seen
STEP = 0.1  # evidence is rounded to this
ANSWER_LOG_ODDS = 6.0  # that a user's answer is no slip


@dataclass(frozen=True)
class Calibration:
    """A straight line from the models' log-odds to those of these tables."""

    slope: float = 1.0
    shift: float = 0.0

    @classmethod
    def fit(cls, evidence: Floats, known: Floats) -> Self:
        """Return the posterior mean, given the evidence of all candidates and that of the known matches.

        Pseudo-labels fix the order of pairs, but not how common matches are. If the known pairs are a sample of the
        matches, each was drawn with a chance of p / sum(p). Too low a line makes the hard ones unlikely, and too high
        a line spreads the chance over non-matches.
        """
        if not len(known):
            return cls(SLOPE, SHIFT)
        shifts, spreads = (axis.ravel() for axis in np.meshgrid(SHIFTS, SPREADS))
        slopes = SLOPE * np.exp(SLOPE_SPREAD * spreads)

        def chances(values: Floats) -> tuple[Floats, Floats]:
            levels, counts = np.unique(np.round(values / STEP) * STEP, return_counts=True)
            return expit(slopes[:, None] * levels + shifts[:, None]), counts.astype(float)

        def drawn_from(floor: float) -> Floats:
            total = np.einsum("ij,j->i", *chances(evidence[evidence >= floor]))
            drawn, counts = chances(known)
            return np.log(LABEL_NOISE + drawn) @ counts - len(known) * np.log(total + LABEL_NOISE)

        # Pairs found by a join are the easy ones, and say nothing of those below them.
        typical, easy = drawn_from(min(NEGLIGIBLE, evidence.max())), drawn_from(known.min())
        distance = (shifts - SHIFT) / np.where(shifts > SHIFT, SHIFT_UP, SHIFT_DOWN)
        prior = log_softmax(-(distance**2 + spreads**2) / 2)
        is_typical = expit(logsumexp(prior + typical) - logsumexp(prior + easy) - np.log(EASY_ODDS))
        lines = np.c_[slopes, shifts]
        if_typical, if_easy = softmax(prior + typical) @ lines, lines[np.argmax(prior + easy)]
        # Easy pairs crowd at the top, which is no reason to be stricter.
        if_easy = if_easy if if_easy[1] > SHIFT else np.array([SLOPE, SHIFT])
        return cls(*(is_typical * if_typical + (1 - is_typical) * if_easy).tolist())

    def probability(self, evidence: Floats) -> Floats:
        return expit(self.slope * evidence + self.shift)


def lessons_of_answers(scores: Scores, answers: Labels) -> SoftLabels:
    """Return what a user's answers teach of other pairs. One that the models find absurd may be a slip of the hand."""
    answered = scores[scores.isin(answers)]
    said = np.where(answered.isin(answers.matches), ANSWER_LOG_ODDS, -ANSWER_LOG_ODDS)
    return SoftLabels(*answered.ends, expit(logit(answered.probability) + said))


def log_odds(probability: Floats) -> Floats:
    return np.clip(logit(probability), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def distance_from(cutoff: float, probability: Floats) -> Floats:
    """Return how far each probability is from the cut-off, in log-odds."""
    return np.abs(logit(probability) - logit(cutoff))
