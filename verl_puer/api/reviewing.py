"""The part of a run that a reviewer uses: questions, and answers to them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.compact.corrector import choose_questions
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDE_NAMES, Pairs
from verl_puer.entities.answers import GROUPS, NO, SKIP, YES, Answer, Answers, Audited
from verl_puer.errors import InputError
from verl_puer.report.listing import DECIMALS, with_given_types, with_ids
from verl_puer.scoring.audit import MATCH_SHARE, draw
from verl_puer.scoring.context import Context
from verl_puer.scoring.model import Result
from verl_puer.store.answers import append_answers, append_undo, labels_from_answers, new_answer, read_answers
from verl_puer.store.review import ReviewState
from verl_puer.store.runs import StoredRun

AUDIT_SIZE, MAX_REGROUPED = 50, 2000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class ReviewedRun(StoredRun):
    """Answers are saved at once. `Run.obey_answers` and `Run.refit` bring them into the result."""

    @property
    def link(self) -> Link:
        return self.inputs.task.link

    @property
    def result(self) -> Result:
        [result] = self.results
        return result

    def questions(self, count: int = 100) -> pd.DataFrame:
        """Return the `count` unanswered pairs that would teach the most: `left_id`, `right_id` and `probability`."""
        answers, task = self.saved_answers(), self.inputs.task
        pairs = Context.in_fitting(self.link).contested(self.result.scores)
        pairs = pairs.without(Pairs.concat(task.given, answers.skipped))
        chosen = pairs[choose_questions(task.store, pairs, answers.labels, count)]
        return self._typed(with_ids(self.link, chosen, probability=chosen.probability.round(DECIMALS)))

    def audit(self, count: int = AUDIT_SIZE) -> pd.DataFrame:
        """Return `count` random pairs, matched and not. Answered with `audit=True`, they measure the result."""
        answers, result, scores = self.saved_answers(), self.result, self.result.scores
        closed = Pairs.concat(self.inputs.task.given, answers.labels, answers.skipped)
        matches = Pairs(*result.matches.ends).without(closed)
        is_rejected = ~result.are_matches(self.link, scores) & (scores.probability > 0)
        rejected = scores.as_matches()[is_rejected].without(closed)
        # The answers so far count towards each kind's share.
        audited = ReviewState.in_summary(self.summary).result
        of_matches, of_rejected = (len(answers.audited(audited, kind)) for kind in (True, False))
        due = round(MATCH_SHARE * (of_matches + of_rejected + count)) - of_matches
        matches = draw(matches, np.ones(len(matches)), min(max(due, count - len(rejected), 0), count), audited)
        drawn = Pairs.concat(matches, draw(rejected, rejected.probability, count - len(matches), audited))
        # Mixed, so that a pair's place does not give the run's own answer away.
        return self._typed(with_ids(self.link, drawn.sample(count, seed=len(answers.standing))))

    def answer(self, left_id: object, right_id: object, answer: str, *, audit: bool = False) -> None:
        """Save `yes`, `no` or `skip` for the pair of these ids. With `audit`, it is one that `audit()` drew."""
        pair, task = self._pair(left_id, right_id), self.inputs.task
        if answer not in (YES, NO, SKIP):
            raise InputError(f"An answer is yes, no or skip, not {answer!r}.")
        if (oriented := self.link.oriented(pair)).isin(task.given).any():
            raise InputError(f"{left_id!r} with {right_id!r} is one of the known pairs. Change it in their file.")
        groups = [[record] for record in self.inputs.dataset.records(self.link, pair).tuples()[0]]
        answers, id_ = self.saved_answers(), new_answer(self.inputs, answer, groups).id
        # A changed answer stays in its audit, although the result may have come to obey the first one.
        audited = next((own.audited for own in answers.standing if own.id == id_), None)
        result = ReviewState.in_summary(self.summary).result
        if audit and not (audited and audited.result == result):
            audited = Audited(result, bool(self.result.are_matches(self.link, oriented).any()))
        self._save(answers, new_answer(self.inputs, answer, groups, audited))
        if answer != SKIP and (task.rules.forbids if answer == YES else task.rules.requires)(oriented).any():
            logger.warning("Your answer on %r with %r overrules one of your rules.", left_id, right_id)

    def regroup(self, *groups: Sequence[object]) -> None:
        """Save that each group of ids is one entity, and that no two groups are the same.

        So two groups split a cluster, and one group merges or confirms. An id may have its table before it, as in
        `left:17`. This replaces earlier answers on the pairs among these records.
        """
        records = [[self.inputs.find(str(id_)) for id_ in group] for group in groups if len(group)]
        answers, answer = self.saved_answers(), new_answer(self.inputs, GROUPS, records)
        if len(set(answer.records)) < len(answer.records):
            raise InputError("A record is named twice. Put each in one group.")
        if len(answer.records) > MAX_REGROUPED:
            raise InputError(f"At most {MAX_REGROUPED:,} records can be regrouped at once. Use a rule for more.")
        if not Answers(self.link, [answer]).by_pair:
            raise InputError("That needs two records" + ("." if self.link.within_one_table else ", one of each table."))
        self._save(answers, answer)

    def answers(self) -> pd.DataFrame:
        """Return the answers that stand, the oldest first: `id`, `answer`, `groups` of ids, `time` and `audit`."""
        key, columns = self.inputs.dataset.key, ["id", "answer", "groups", "time", "audit"]
        rows: list[Any] = [
            (own.id, own.answer, [list(map(key, group)) for group in own.groups], own.time, bool(own.audited))
            for own in self.saved_answers().standing
        ]
        return pd.DataFrame(rows, columns=columns)

    def undo(self, answer_id: str) -> None:
        """Take back the answer with this `id` in `answers()`."""
        answers = self.saved_answers()
        if len((rest := answers.without(answer_id)).standing) == len(answers.standing):
            raise InputError("There is no such answer. It may have been undone already.")
        # What the answer had replaced comes back, and may clash with a later one.
        if self._is_consistent(answers):
            labels_from_answers(rest, self.inputs.task)
        append_undo(self.folder, answer_id)

    def saved_answers(self) -> Answers:
        return read_answers(self.folder, self.inputs, warns=False)

    def ids_of_pair(self, one: str, other: str) -> tuple[str, str]:
        """Return the left id and the right id of two records, which may be named in either order."""
        dataset, records = self.inputs.dataset, sorted(map(self.inputs.find, (one, other)))
        if not dataset.can_pair(*records):
            raise InputError(
                "A pair needs two records" + ("." if self.link.within_one_table else ", one of each table.")
            )
        left, right = (table.keys[row] for table, row in map(dataset.locate, records))
        return left, right

    def _save(self, answers: Answers, answer: Answer) -> None:
        labels_from_answers(answers.with_answer(answer), self.inputs.task)
        append_answers(self.folder, self.inputs, [answer])

    def _is_consistent(self, answers: Answers) -> bool:
        try:
            labels_from_answers(answers, self.inputs.task)
        except InputError:
            return False
        return True

    def _typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        return with_given_types(rows, self.inputs.sides)

    def _pair(self, left_id: object, right_id: object) -> Pairs:
        rows = []
        for side, table, id_ in zip(SIDE_NAMES, self.link.tables, (left_id, right_id), strict=True):
            if (row := table.row_of(str(id_))) is None:
                if table.sources:
                    raise InputError(
                        f"{id_!r} is not the id of one row. Put its table before it, as in {table.keys[0]}."
                    )
                raise InputError(f"The id {id_!r} is not in the run's {side} table. Give the left id, then the right.")
            rows.append([row])
        if not len(pair := self.link.without_self_pairs(Pairs.at(*rows))):
            raise InputError(f"Both ids are {left_id!r}. Give two different rows.")
        return pair
