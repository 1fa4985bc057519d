"""The one path from candidates to probabilities. Fitting takes its steps one by one, and trains between them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from verl_puer.data.pairs import Candidates, Evidence, Flags, Pairs, Scores
from verl_puer.inputs import Rules
from verl_puer.roles import Corrector, Roles
from verl_puer.scoring.calibration import Calibration, distance_from
from verl_puer.scoring.context import Context, Records
from verl_puer.scoring.judging import Grader, can_change, with_grades
from verl_puer.scoring.model import Model
from verl_puer.scoring.overrides import apply_overrides
from verl_puer.scoring.reading import Reader

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scorer:
    """A model, and the roles that apply it."""

    model: Model
    roles: Roles
    grader: Callable[[], Grader] | None = None  # called only if the Judge has something to read

    def score(self, candidates: Candidates, context: Context, records: Records) -> Scores:
        """Return each candidate's evidence and its probability of being a match."""
        evidence = Reader(self.roles, self.model.trained, records).read(candidates, context)
        return self.conclude(evidence, context, records)

    def conclude(self, evidence: Evidence, context: Context, records: Records) -> Scores:
        """Take the steps that follow the Matcher and the Selector. The Judge is not asked, but stored grades count."""
        model = self.model
        scores = calibrate(evidence, model.calibration, model.trained.selector_weight)
        if model.corrector:
            scores = correct(scores, self.roles.corrector, model.corrector, context, records)
        scores = apply_overrides(scores, model.decision, Reader(self.roles, model.trained, records))
        if not model.judge:
            return scores
        return self.judged(
            replace(scores, grade=scores.look_up(context.graded, context.graded.grade)), context, records
        )

    def judged(self, scores: Scores, context: Context, records: Records) -> Scores:
        """Move a first pass's scores by what a trusted Judge has taught, and by their own grades."""
        model, judge = self.model, self.model.judge
        if not (judge and judge.is_trusted):
            return scores
        mended = replace(scores, grade=np.full(len(scores), np.nan))
        if judge.corrector:
            mended = correct(mended, self.roles.corrector, judge.corrector, context, records)
            mended = apply_overrides(mended, model.decision, Reader(self.roles, model.trained, records))
        return with_grades(replace(mended, before_judge=scores.probability), scores.grade, judge.calibration)

    def ask_judge(self, scores: Scores, is_open: Flags, rules: Rules, context: Context, records: Records) -> Scores:
        """Have a trusted Judge grade the most doubtful of the open pairs, as far as its budget goes."""
        judge, cutoff = self.model.judge, self.model.decision.cutoff
        if not (judge and judge.is_trusted and self.grader):
            return scores
        is_near = distance_from(cutoff, scores.probability) <= judge.reach
        could_cross = judge.calibration.can_cross(scores.probability, cutoff)
        doubtful = scores[is_open & is_near & could_cross & np.isnan(scores.grade)]
        if not len(doubtful):
            return scores
        grader = self.grader()
        doubtful = doubtful[can_change(doubtful, rules, records) & grader.can_grade(doubtful, records)]
        asked = doubtful[np.argsort(distance_from(cutoff, doubtful.probability), kind="stable")[: grader.max_pairs]]
        if not len(asked):
            return scores
        if plan := grader.plan(asked, records):
            logger.warning("%s", plan)
        return with_grades(scores, scores.look_up(asked, grader.grade(asked, context, records)), judge.calibration)

    def score_unblocked(self, pairs: Pairs, context: Context, records: Records) -> Scores:
        """Score pairs that the Blocker did not propose."""
        folders = self.model.trained.folders
        views, shown = records.show_enriched(pairs, self.roles.enricher, folders["enricher"])
        similarity = self.roles.blocker.predict(folders["blocker"], views[0], shown)
        return self.score(Candidates.unranked(pairs, similarity), context, records)


def calibrate(evidence: Evidence, calibration: Calibration, selector_weight: float) -> Scores:
    chance = calibration.probability(evidence.combined(selector_weight))
    return Scores(
        **Evidence.columns(evidence),
        calibrated=chance,
        before_judge=chance,
        probability=chance,
        grade=np.full(len(chance), np.nan),
    )


def correct(scores: Scores, corrector: Corrector, model: Path, context: Context, records: Records) -> Scores:
    """Move the probabilities by what a review's answers, or a Judge's grades, have taught."""
    return replace(scores, probability=corrector.predict(model, *records.show(context.contested(scores))))
