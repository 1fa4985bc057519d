"""What training leaves behind: enough to score any pair."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

import numpy as np

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Flags, Matches, Pairs, Scores
from verl_puer.inputs import Task
from verl_puer.scoring.calibration import Calibration
from verl_puer.scoring.decision import Decision
from verl_puer.scoring.grades import JudgeCalibration

RoleName = Literal["enricher", "pretrained", "blocker", "matcher", "selector"]


@dataclass(frozen=True)
class CoTrained:
    """The product of one co-training."""

    folders: dict[RoleName, Path]
    list_size: int
    selector_weight: float  # the Selector's share of the log-odds


class Verdict(StrEnum):
    """What the tests of a Judge showed."""

    TRUSTED = "trusted"
    UNTESTED = "untested"  # too few sure pairs could be put to it
    UNREADABLE = "unreadable"  # most of its answers were
    INACCURATE = "inaccurate"  # on sure pairs
    INCONSISTENT = "inconsistent"  # on doubtful pairs


@dataclass(frozen=True)
class Judge:
    """What is known of the one who grades the pairs near a cut-off."""

    verdict: Verdict
    calibration: JudgeCalibration
    cutoff: float  # the first pass's
    reach: float  # how far from the cut-off it reads, in log-odds
    pairs_in_scope: int = 0  # how many it was asked about in fitting
    corrector: Path | None = None  # what its grades have taught
    trained: CoTrained | None = None  # its own models, in a cascade
    teaches: bool = True  # false if too few pairs could test it for its grades to be learned from

    @property
    def is_trusted(self) -> bool:
        return self.verdict == Verdict.TRUSTED


@dataclass(frozen=True)
class Model:
    trained: CoTrained
    calibration: Calibration
    decision: Decision
    corrector: Path | None = None
    judge: Judge | None = None

    def folders(self) -> Iterator[Path]:
        yield from self.trained.folders.values()
        if self.corrector:
            yield self.corrector
        if self.judge and self.judge.corrector:
            yield self.judge.corrector
        if self.judge and self.judge.trained:
            yield from self.judge.trained.folders.values()


@dataclass(frozen=True, eq=False)
class Result:
    """One link's model, and what it made of every candidate."""

    model: Model
    scores: Scores
    matches: Matches  # the final answer, which heeds the user's labels
    rounds: list[dict[str, Any]]  # of the last co-training: each one's pointers, label counts and reward weights

    def are_matches(self, link: Link, pairs: Pairs) -> Flags:
        if not link.within_one_table:
            return pairs.isin(self.matches)
        # A large entity does not list all its pairs.
        entity, _ = link.entities(self.matches)
        return entity[pairs.left] == entity[pairs.right]

    def around(self, link: Link, pairs: Pairs) -> "Result":
        """Return just the part that bears on these pairs' records, which is quick to ask many things of."""
        rows, matches = link.directed(Pairs(*pairs.ends)).ends, self.matches
        if link.within_one_table:
            entity, _ = link.entities(matches)
            is_near = np.isin(entity[matches.left], entity[rows[0]])
        else:
            is_near = matches.shares_a_row_with(*rows)
        return replace(self, scores=self.scores[self.scores.shares_a_row_with(*rows)], matches=matches[is_near])

    def before_judge(self, task: Task) -> "Result":
        """Return the result of the first pass alone."""
        scores = replace(self.scores, probability=self.scores.before_judge)
        decision = replace(self.model.decision, cutoff=(self.model.judge or self.model.decision).cutoff)
        model = replace(self.model, decision=decision, judge=None)
        return Result(model, scores, decision.matches(task, scores), self.rounds)
