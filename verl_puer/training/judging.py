"""Adds a Judge to a first pass's result: its grades, and what they teach of the pairs that it never read."""

import logging
from dataclasses import replace
from pathlib import Path

from verl_puer.config.core import Config
from verl_puer.data.pairs import Pairs
from verl_puer.inputs import Task
from verl_puer.roles import Roles
from verl_puer.scoring.context import Context, WholeTables
from verl_puer.scoring.decision import chosen_cutoff
from verl_puer.scoring.judging import Grader
from verl_puer.scoring.model import Result
from verl_puer.scoring.scorer import Scorer
from verl_puer.store.stages import Stages
from verl_puer.training.consulting import Consultation, lessons

logger = logging.getLogger(__name__)


def graded_by(grader: Grader, shown: Pairs, first: Result, task: Task, roles: Roles) -> Result:
    """Return the result with a Judge and its grades, which have moved nothing yet. It is `shown` some examples."""
    consultation = Consultation.start(first, task, roles.corrector, grader)
    if plan := consultation.plan():
        # Python shows only warnings by default, and this may cost money.
        logger.warning("%s", plan)
    judge = consultation.judge(consultation.probes(shown))
    return replace(first, scores=consultation.graded(first.scores), model=replace(first.model, judge=judge))


def graded_as(earlier: Result, first: Result) -> Result:
    """The same with the Judge and the grades of an `earlier` result on these tables, which costs nothing."""
    judge = earlier.model.judge and replace(earlier.model.judge, cutoff=first.model.decision.cutoff, corrector=None)
    scores = replace(first.scores, grade=first.scores.look_up(earlier.scores, earlier.scores.grade))
    return replace(first, scores=scores, model=replace(first.model, judge=judge))


def heed_grades(graded: Result, task: Task, roles: Roles, config: Config, stages: Stages, prefix: str = "") -> Result:
    """Learn from a trusted Judge's grades, and decide again."""
    model, judge, context = graded.model, graded.model.judge, Context.in_fitting(task.link)
    assert judge is not None
    taught = lessons(graded.scores, judge.calibration)
    has_lessons = judge.is_trusted and judge.teaches and len(taught) > 0

    def learn(out: Path) -> Path:
        return roles.corrector.fit(task.store, context.contested(graded.scores), taught, out) if has_lessons else out

    corrector = stages.fit(f"{prefix}judge-corrector", roles.corrector, learn)
    if not judge.is_trusted:
        return graded
    model = replace(model, judge=replace(judge, corrector=corrector if has_lessons else None))
    scores = Scorer(model, roles).judged(graded.scores, context, WholeTables(task.store, [task.store]))
    cutoff = chosen_cutoff(scores, task.labels, config.decision, model.decision.cutoff)
    model = replace(model, decision=replace(model.decision, cutoff=cutoff))
    return Result(model, scores, model.decision.matches(task, scores), graded.rounds)
