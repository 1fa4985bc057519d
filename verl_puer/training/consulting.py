"""Which pairs a Judge reads in fitting: first those that test it, and then those where it may change the result."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from verl_puer.data.pairs import Contested, Flags, Floats, Labels, Pairs, Rows, Scores, SoftLabels, places_by_merit
from verl_puer.inputs import Task
from verl_puer.roles import Corrector
from verl_puer.scoring.calibration import distance_from
from verl_puer.scoring.context import Context, WholeTables
from verl_puer.scoring.grades import JudgeCalibration
from verl_puer.scoring.judging import DOUBTFUL, MAX_REACH, Grader, can_change
from verl_puer.scoring.model import Judge, Result, Verdict
from verl_puer.training.trust import SURE, agreement, choose_probes, consistency

# The first sample has this many pairs at each whole log-odds.
SAMPLE_PER_LEVEL = 1
# The trial reads pairs up to this far from the cut-off, until the log-odds of `consistency` are decisive.
TRIAL_DISTANCE, TRIAL_BATCH, MAX_TRIAL, DECISIVE = 3.0, 60, 360, 5.0
# If they never are, they must reach the first of these, or with few pairs the second.
NEEDED, NEEDED_OF_FEW, FEW = 1.0, -3.0, 40
ALIKE = 2  # grades that differ by less say the same
# Later batches are a quarter of what has been read. Reading ends when so small a share of one changes its answer.
MIN_BATCH, BATCH_SHARE, MIN_CHANGED = 50, 0.25, 0.005
POOL_PER_PAIR = 10  # only so many candidates for each pair of the budget are weighed between batches


@dataclass(eq=False)
class Consultation:
    """The pairs that a Judge could be asked about, and its grades so far."""

    task: Task
    corrector: Corrector
    grader: Grader
    context: Context
    cutoff: float
    pairs: Contested  # as the first pass scored them; their grades are filled in
    is_asked: Flags

    @classmethod
    def start(cls, first: Result, task: Task, corrector: Corrector, grader: Grader) -> Self:
        records, scores = WholeTables(task.store, [task.store]), first.scores
        is_open = ~np.isnan(scores.grade) | (grader.can_grade(scores, records) & (scores.probability > 0))
        pairs = Context.in_fitting(task.link).contested(scores)[is_open]
        pairs = pairs[~np.isnan(pairs.grade) | can_change(pairs, task.rules, records)]
        context, cutoff = Context(task.link, scores), first.model.decision.cutoff
        return cls(task, corrector, grader, context, cutoff, pairs, ~np.isnan(pairs.grade))

    def plan(self) -> str:
        """Say what reading the whole budget would cost."""
        places = self._most_doubtful(self._distance, self._distance < MAX_REACH, self.grader.max_pairs)
        return self.grader.plan(self.pairs[places], self._records)

    def probes(self, shown: Pairs) -> Labels:
        """Choose the pairs that test the Judge, of those that it has not been `shown` as examples."""
        return choose_probes(self.pairs.without(shown), self.task.labels, self.cutoff, self.grader.max_pairs)

    def judge(self, probes: Labels) -> Judge:
        """Test the Judge and, if it passes, spend the rest of the budget."""
        judge = self._test(probes)
        if judge.is_trusted and judge.teaches:
            judge = replace(judge, reach=self._spend(judge.calibration))
        return replace(judge, pairs_in_scope=int(self.is_asked.sum()))

    def graded(self, scores: Scores) -> Scores:
        return replace(scores, grade=scores.look_up(self.pairs, self.pairs.grade))

    def _test(self, probes: Labels) -> Judge:
        if not JudgeCalibration.can_be_measured(probes.is_match):
            return self._stopped(Verdict.UNTESTED)
        self._ask(np.r_[np.flatnonzero(self.pairs.isin(probes)), self._sample(probes)])
        grades = probes.look_up(self.pairs, self.pairs.grade)
        calibration = JudgeCalibration.fit(grades, probes.is_match)
        if np.isnan(grades).mean() > 0.5:
            return self._stopped(Verdict.UNREADABLE)
        if not calibration.trust:
            return self._stopped(Verdict.INACCURATE)
        graded, log_odds = self._trial()
        if log_odds >= (NEEDED if len(graded) >= FEW else DECISIVE):
            return Judge(Verdict.TRUSTED, calibration, self.cutoff, MAX_REACH)
        # A few pairs can show little, and so can grades that are all alike. Those count only if the first pass
        # expected as much, and then only for the doubtful pairs.
        few_pass = len(graded) < FEW and log_odds >= NEEDED_OF_FEW and agreement(graded) >= 0
        if few_pass or (len(graded) and np.ptp(graded.grade) < ALIKE and agreement(graded) >= DECISIVE):
            return Judge(Verdict.TRUSTED, calibration.limited_to(DOUBTFUL), self.cutoff, DOUBTFUL, teaches=False)
        return self._stopped(Verdict.INCONSISTENT)

    def _stopped(self, verdict: Verdict) -> Judge:
        return Judge(verdict, JudgeCalibration(), self.cutoff, reach=0)

    def _trial(self) -> tuple[Contested, float]:
        """Read the pairs nearest to the cut-off until it is clear whether the grades are guesses: Wald's test.

        Return those pairs, and the log-odds that they are not.
        """
        is_doubtful = (self._distance < TRIAL_DISTANCE) & ~self.pairs.isin(self.task.labels)
        while True:
            asked = self._ask(self._most_doubtful(self._distance, is_doubtful, TRIAL_BATCH))
            places = np.flatnonzero(is_doubtful & ~np.isnan(self.pairs.grade))
            graded = self.pairs[places[np.argsort(self._distance[places], kind="stable")[:MAX_TRIAL]]]
            if not len(graded):
                return graded, 0
            log_odds = consistency(graded, self.corrector.resemblance(self.task.store, self._pool, graded))
            if abs(log_odds) >= DECISIVE or not len(asked) or len(graded) == MAX_TRIAL:
                return graded, log_odds

    def _spend(self, calibration: JudgeCalibration) -> float:
        """Read batches, learning from the grades before each. Return how far from the cut-off reading pays."""
        while self._remaining:
            probability = self._mended(calibration)
            distance = distance_from(self.cutoff, probability)
            is_wanted = (distance < MAX_REACH) & calibration.can_cross(probability, self.cutoff) & ~self._is_settled()
            count = max(MIN_BATCH, round(BATCH_SHARE * self.is_asked.sum()))
            if not len(asked := self._ask(self._most_doubtful(distance, is_wanted, count))):
                break
            after = calibration.probability(probability[asked], self.pairs.grade[asked])
            changed = np.mean((after >= self.cutoff) != (probability[asked] >= self.cutoff))
            if changed < MIN_CHANGED and distance[asked].max() > SURE:
                return float(distance[asked].max())
        return MAX_REACH

    def _mended(self, calibration: JudgeCalibration) -> Floats:
        """Return the probabilities after what the grades so far teach."""
        pool = self._pool
        with TemporaryDirectory(prefix="puer-") as folder:
            model = self.corrector.fit(self.task.store, pool, lessons(pool, calibration), Path(folder))
            mended = self.pairs.look_up(pool, self.corrector.predict(model, self.task.store, pool))
        return np.where(np.isnan(mended), self.pairs.probability, mended)

    def _is_settled(self) -> Flags:
        """Return which pairs have a label or, within one table, are joined through sure pairs anyway."""
        link, scores = self.task.link, self.context.stored
        is_labelled = self.pairs.isin(self.task.labels)
        if not link.within_one_table:
            return is_labelled
        entity, _ = link.entities(scores[logit(scores.probability) - logit(self.cutoff) > SURE])
        return is_labelled | (entity[self.pairs.left] == entity[self.pairs.right])

    def _sample(self, probes: Labels) -> Rows:
        """Return pairs from the whole range of probabilities, since the first pass can be wrong while it is sure."""
        places = np.flatnonzero((self._distance < MAX_REACH) & ~self.pairs.isin(Pairs.concat(probes, self.task.labels)))
        levels, luck = np.round(logit(self.pairs.probability[places])), np.random.default_rng(0).random(len(places))
        return places[places_by_merit(levels.astype(np.int64), luck) < SAMPLE_PER_LEVEL]

    def _most_doubtful(self, distance: Floats, is_wanted: Flags, count: int) -> Rows:
        """Return the nearest pairs. If the budget covers all doubtful ones, a record's come together, to be read so."""
        places = np.flatnonzero(is_wanted & ~self.is_asked)
        turn, records = distance[places], self.pairs.left[places]
        if (is_doubtful := turn < DOUBTFUL).sum() <= self._remaining:
            turn = np.where(is_doubtful, pd.Series(turn).groupby(records).transform("min"), turn)
        return places[np.lexsort([records, turn])[:count]]

    def _ask(self, places: Rows) -> Rows:
        """Ask about as many of these as the budget allows, and return those."""
        places = places[~self.is_asked[places]][: self._remaining]
        if len(places):
            self.pairs.grade[places] = self.grader.grade(self.pairs[places], self.context, self._records)
            self.is_asked[places] = True
        return places

    @property
    def _remaining(self) -> int:
        return max(self.grader.max_pairs - int(self.is_asked.sum()), 0)

    @property
    def _distance(self) -> Floats:
        return distance_from(self.cutoff, self.pairs.probability)

    @property
    def _pool(self) -> Contested:
        is_near = self.is_asked.copy()
        is_near[np.argsort(self._distance, kind="stable")[: POOL_PER_PAIR * self.grader.max_pairs]] = True
        return self.pairs[is_near]

    @property
    def _records(self) -> WholeTables:
        return WholeTables(self.task.store, [self.task.store])


def lessons(scores: Scores, calibration: JudgeCalibration) -> SoftLabels:
    """Return what the graded pairs teach: their probabilities once their grades are counted."""
    graded = scores[~np.isnan(scores.grade)]
    return SoftLabels(*graded.ends, calibration.probability(graded.probability, graded.grade))
