"""The one path from candidates to probabilities. Fitting takes its steps one by one, and trains between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from verl_puer.data.pairs import Candidates, Evidence, Pairs, Scores
from verl_puer.roles import Corrector, Roles
from verl_puer.scoring.calibration import Calibration, distance_from
from verl_puer.scoring.context import Context, Records
from verl_puer.scoring.decision import Decision
from verl_puer.scoring.model import Judge, Model
from verl_puer.scoring.overrides import apply_overrides
from verl_puer.scoring.reading import Reader


@dataclass(frozen=True)
class Scorer:
    """A model, and the roles that apply it."""

    model: Model
    roles: Roles
    judge_roles: Callable[[], Roles]  # called only if the Judge has something to reread

    def score(self, candidates: Candidates, context: Context, records: Records) -> Scores:
        """Return each candidate's evidence and its probability of being a match."""
        evidence = Reader(self.roles, self.model.trained, records).read(candidates, context)
        return self.conclude(evidence, context, records)

    def conclude(self, evidence: Evidence, context: Context, records: Records) -> Scores:
        """Take the steps that follow the Matcher and the Selector."""
        model, judge = self.model, self.model.judge
        reader = Reader(self.roles, model.trained, records)
        scores = calibrate(evidence, model.calibration, model.trained.selector_weight)
        if model.corrector:
            scores = correct(scores, self.roles.corrector, model.corrector, context, records)
        scores = apply_overrides(scores, model.decision, reader)
        if judge and judge.calibration.trust:
            doubtful = scores[distance_from(judge.cutoff, scores.probability) <= judge.reach]
            if len(doubtful):
                reread = Reader(self.judge_roles(), judge.trained, records).read(doubtful, context)
                scores = apply_judge(scores, reread, judge, model.decision, reader)
        return scores

    def score_unblocked(self, pairs: Pairs, context: Context, records: Records) -> Scores:
        """Score pairs that the Blocker did not propose."""
        folders = self.model.trained.folders
        views, shown = records.show_enriched(pairs, self.roles.enricher, folders["enricher"])
        similarity = self.roles.blocker.predict(folders["blocker"], views[0], shown)
        return self.score(Candidates.unranked(pairs, similarity), context, records)


def calibrate(evidence: Evidence, calibration: Calibration, selector_weight: float) -> Scores:
    chance = calibration.probability(evidence.combined(selector_weight))
    return Scores(**Evidence.columns(evidence), calibrated=chance, before_judge=chance, probability=chance)


def correct(scores: Scores, corrector: Corrector, model: Path, context: Context, records: Records) -> Scores:
    """Move the probabilities by what a review's answers have taught."""
    return replace(scores, probability=corrector.predict(model, *records.show(context.contested(scores))))


def apply_judge(scores: Scores, reread: Evidence, judge: Judge, decision: Decision, reader: Reader) -> Scores:
    """Move the pairs that the Judge has `reread` by what its answer is worth."""
    change = scores.look_up(reread, judge.calibration.change(reread.combined(judge.trained.selector_weight)))
    moved = np.where(np.nan_to_num(change) == 0, scores.probability, expit(logit(scores.probability) + change))
    judged = apply_overrides(replace(scores, probability=moved), decision, reader)
    return replace(judged, before_judge=scores.probability)
