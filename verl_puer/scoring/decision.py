"""The final decision: from the Matcher's and the Selector's evidence to a probability and a cut-off."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from verl_puer.data.pairs import Floats
from verl_puer.tables import View
from verl_puer.readers.alignment import Alignment
from verl_puer.features.copies import are_copies
from verl_puer.data.pairs import SIDES
from verl_puer.data.rivals import Cardinality
from verl_puer.features.text import blank_rows
from verl_puer.scoring.judge import Verdict

MAX_LOG_ODDS = 15.0
# What is expected before the known pairs are seen. Pseudo-labels are the clear cases, so a model trained on them is
# too sure of itself, and too strict with hard matches.
SHIFT, SLOPE = 0.8, 0.85
# The shift moves down less readily than up, since known pairs are often the easy ones.
SHIFT_UP, SHIFT_DOWN, SLOPE_SPREAD = 1.2, 0.5, 0.12
# A known pair that the models reject outright is more likely a slip than a reason to move the cut-off.
SLIP = 1e-3
STEP = 0.1
COPY_PROBABILITY = 0.99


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
        shifts, spreads = (axis.ravel() for axis in np.meshgrid(np.linspace(-2, 7, 46), np.linspace(-3, 3, 13)))
        slopes = SLOPE * np.exp(SLOPE_SPREAD * spreads)

        def chances(values: Floats) -> tuple[Floats, Floats]:
            levels, counts = np.unique(np.round(values / STEP) * STEP, return_counts=True)
            return expit(slopes[:, None] * levels + shifts[:, None]), counts.astype(float)

        total = np.einsum("ij,j->i", *chances(evidence[evidence >= min(-12, evidence.max())]))
        drawn, counts = chances(known)
        likelihood = np.einsum("ij,j->i", np.log(SLIP + drawn), counts) - len(known) * np.log(total + SLIP)
        distance = (shifts - SHIFT) / np.where(shifts > SHIFT, SHIFT_UP, SHIFT_DOWN)
        posterior = softmax(likelihood - (distance**2 + spreads**2) / 2)
        return cls(float((posterior * slopes).sum()), float((posterior * shifts).sum()))

    def probability(self, evidence: Floats) -> Floats:
        return expit(self.slope * evidence + self.shift)


@dataclass(frozen=True)
class Decision:
    """What a run concluded from its known pairs."""

    cardinality: Cardinality
    selector_weight: float
    calibration: Calibration
    cutoff: float
    enforced: bool = False  # a record on a unique side gets one match at most
    # These three are a cascade's.
    verdict: Verdict | None = None
    pairs_in_scope: int | None = None
    reach: float = 0.0  # how far from the cut-off its scope went, in log-odds

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"cardinality": Cardinality, "calibration": Calibration, "verdict": Verdict}
        return cls(**saved | {name: kind(**saved[name]) for name, kind in parts.items() if saved[name]})

    def accept(self, pairs: pd.DataFrame, held: pd.DataFrame, view: View) -> NDArray[np.bool_]:
        """Return which pairs match. Where that is enforced, the likeliest take the records that `held` leaves free."""
        probability = pairs["probability"].to_numpy()
        accepted = probability >= self.cutoff
        if not (self.enforced and (sides := self.cardinality.unique_sides)):
            return accepted

        def records(frame: pd.DataFrame) -> Iterator[tuple[tuple[str, int], ...]]:
            return zip(*(zip(repeat("" if view.single else side), frame[side].tolist()) for side in sides), strict=True)

        taken = {record for pair in records(held) for record in pair}
        order = np.flatnonzero(accepted)[np.argsort(-probability[accepted], kind="stable")]
        for at, pair in zip(order, records(pairs.iloc[order]), strict=True):
            accepted[at] = taken.isdisjoint(pair)
            if accepted[at]:
                taken.update(pair)
        return accepted

    def settle(self, pairs: pd.DataFrame, probability: Floats, view: View, alignment: Alignment | None) -> Floats:
        """Overrule the models where their examples cannot have taught them: on exact copies and on blank records.

        Pairs within one table have no `alignment`.
        """
        # Where no side is unique, some copies have served as a known match's rivals. In one table, they tie.
        if alignment is None or not self.cardinality.unique_sides:
            probability = np.maximum(probability, COPY_PROBABILITY * are_copies(view, pairs, alignment))
        blank = [blank_rows(table)[pairs[side].to_numpy()] for side, table in zip(SIDES, view.tables, strict=True)]
        return np.where(blank[0] | blank[1], 0, probability)


def log_odds(probability: Floats) -> Floats:
    return np.clip(logit(probability), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def combine(rows: pd.DataFrame, selector_weight: float) -> Floats:
    """Average the Matcher's `score` with the Selector's log-odds `picked`, where the Selector read the pair."""
    score = rows["score"].to_numpy()
    return score + selector_weight * np.nan_to_num(rows["picked"].to_numpy() - score)


def best_cutoff(probability: Floats) -> float:
    """Return the cut-off that maximises the expected F1. A pair helps if its probability is over half of that F1."""
    ranked = np.sort(probability)[::-1]
    return max(float((np.cumsum(ranked) / (np.arange(1, len(ranked) + 1) + ranked.sum())).max()), 0.25)
