"""What a pass of the workflow starts from: nothing, or an earlier pass's scores and a scope (the cascade)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from verl_puer.config.core import CascadeConfig, DecisionConfig
from verl_puer.data.pairs import Floats
from verl_puer.data.pairs import SIDES, among, look_up, no_pairs, union
from verl_puer.readers.load import Inputs
from verl_puer.data.rivals import Cardinality
from verl_puer.scoring.decision import Calibration, Decision, best_cutoff, combine, log_odds
from verl_puer.scoring.estimates import cutoff_for_precision
from verl_puer.scoring.judge import Verdict

Flags = NDArray[np.bool_]

CONFIDENT = 0.95
# Beyond this distance from the cut-off, in log-odds, no verdict could change the answer.
REACH = 6.0
RIVALS_PER_PAIR = 3


@dataclass(frozen=True)
class NoPrior:
    """A first pass reads every candidate, and has only the known matches to go on."""

    inputs: Inputs
    config: DecisionConfig

    @cached_property
    def known(self) -> pd.DataFrame:
        """The matches that the user gave. Unlike a review's answers, they are taken as a sample of all matches."""
        return self.inputs.view.both_ways(self.inputs.known)

    def answers(self) -> pd.DataFrame:
        """Return the answers that correct this pass."""
        return self.inputs.answers

    def confident(self) -> pd.DataFrame:
        """Return the matches that are pseudo-labels from the start."""
        return no_pairs().assign(origin="prior")

    def required(self) -> pd.DataFrame:
        """Return the pairs that must be read, whether or not the Blocker finds them."""
        return no_pairs()

    def reads(self, pairs: pd.DataFrame) -> Flags:
        return np.ones(len(pairs), bool)

    def log_odds(self, pairs: pd.DataFrame) -> Floats:
        """Return what stands in for the score of a pair that is not read."""
        return np.zeros(len(pairs))

    def trainable(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return pairs

    def allows(self, pairs: pd.DataFrame, label: int) -> Flags:
        """Return which pairs may get this pseudo-label."""
        return np.ones(len(pairs), bool)

    def cardinality(self, scored: pd.DataFrame) -> Cardinality:
        named = self.config.cardinality
        return Cardinality.named(named) if named else Cardinality.estimate(scored, self.known)

    def calibration(self, rows: pd.DataFrame, evidence: Floats) -> Calibration:
        if not self.config.calibrate:
            return Calibration()
        return Calibration.fit(evidence, evidence[among(rows, self.inputs.known)])

    def cutoff(self, scores: pd.DataFrame, usual: float) -> float:
        """Return the cut-off that the user asked for, if any."""
        if self.config.min_precision:
            predicted = scores.loc[~among(scores, self.inputs.labels), "probability"].to_numpy()
            return max(cutoff_for_precision(predicted, self.config.min_precision), usual)
        return self.config.cutoff or usual

    def conclude(self, scores: pd.DataFrame, calibration: Calibration) -> tuple[pd.DataFrame, Decision]:
        """Return every candidate with its final `probability`, and the decision."""
        cutoff = self.cutoff(scores, best_cutoff(scores["probability"].to_numpy()))
        enforced = self.config.cardinality is not None
        return scores, Decision(self.cardinality(scores), self.config.selector_weight, calibration, cutoff, enforced)


@dataclass(frozen=True)
class Prior(NoPrior):
    """A later pass reads only the pairs that the earlier one is unsure of, and the probes that measure it."""

    scores: pd.DataFrame  # every candidate of the earlier pass, with its `probability`
    decision: Decision
    scope: pd.DataFrame
    probes: pd.DataFrame  # held-out known matches and their hard rivals, with `label`

    @classmethod
    def choose(
        cls,
        scores: pd.DataFrame,
        decision: Decision,
        inputs: Inputs,
        config: DecisionConfig,
        cascade: CascadeConfig,
        seed: int,
    ) -> Self:
        """Choose the scope and the probes from an earlier pass's result."""
        view, known, labels = inputs.view, inputs.known, inputs.labels
        lefts = known["left"].drop_duplicates()
        held = known[known["left"].isin(lefts.sample(int(cascade.held_out * len(lefts)), random_state=seed))]
        rest = scores[~among(scores, labels)].sort_values("score", ascending=False, kind="stable")
        # A rival that the earlier pass accepts may well be a match, and so may one on the side with more matches.
        side = max(SIDES, key=decision.cardinality.share)
        rivals = rest[(rest["probability"] < decision.cutoff) & rest[side].isin(held[side])]
        probes = view.both_ways(union(held, rivals.groupby(side).head(RIVALS_PER_PAIR)[SIDES].assign(label=0)))

        doubt = np.abs(logit(rest["probability"]) - logit(decision.cutoff))
        budget = int(np.ceil(cascade.pairs_per_record * scores[SIDES].nunique().min()))
        doubt = doubt[doubt < REACH].nsmallest(budget)
        reach = float(doubt.to_numpy().max(initial=0))
        scope = view.both_ways(rest.loc[doubt.index, SIDES])
        return cls(inputs, config, scores, replace(decision, reach=reach), scope, probes)

    def answers(self) -> pd.DataFrame:
        """None, since they have corrected the earlier pass."""
        return self.inputs.answers.head(0)

    def confident(self) -> pd.DataFrame:
        sure = (self.scores["probability"] >= max(CONFIDENT, self.decision.cutoff)) & ~among(self.scores, self.scope)
        return self.scores.loc[sure, SIDES].assign(origin="prior")

    def required(self) -> pd.DataFrame:
        return union(self.scope, self.probes[SIDES])

    def reads(self, pairs: pd.DataFrame) -> Flags:
        return among(pairs, self.required())

    def log_odds(self, pairs: pd.DataFrame) -> Floats:
        return log_odds(self._probability(pairs))

    def trainable(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Drop every pair of a held-out record, so that the probes measure judgement and not memory."""
        held = self.probes[self.probes["label"] == 1]
        return pairs[~(pairs["left"].isin(held["left"]) | pairs["right"].isin(held["right"]))]

    def allows(self, pairs: pd.DataFrame, label: int) -> Flags:
        """This pass has yet to earn trust, so it labels nothing against the earlier one, nor an open pair as a no."""
        accepted, in_scope = self._probability(pairs) >= self.decision.cutoff, among(pairs, self.scope)
        return accepted & in_scope if label else ~accepted & ~in_scope

    def cardinality(self, scored: pd.DataFrame) -> Cardinality:
        return self.decision.cardinality

    def calibration(self, rows: pd.DataFrame, evidence: Floats) -> Calibration:
        return Calibration()

    def conclude(self, scores: pd.DataFrame, calibration: Calibration) -> tuple[pd.DataFrame, Decision]:
        read = scores.assign(evidence=combine(scores, self.config.selector_weight))
        probes = self.inputs.view.once(self.probes)
        verdict = Verdict.fit(look_up(probes, read, "evidence"), probes["label"].to_numpy(bool))
        scores, in_scope = self.scores.copy(), among(self.scores, self.scope)
        if verdict.trust:
            change = verdict.change(look_up(scores[in_scope], read, "evidence"))
            scores.loc[in_scope, "probability"] = expit(logit(scores.loc[in_scope, "probability"]) + change)
        cutoff = self.cutoff(scores, self.decision.cutoff)
        return scores, replace(self.decision, cutoff=cutoff, verdict=verdict, pairs_in_scope=len(self.scope))

    def _probability(self, pairs: pd.DataFrame) -> Floats:
        return np.nan_to_num(look_up(pairs, self.scores, "probability"))
