"""A review's answers: a log that only grows, in which a pair's last line counts."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from verl_puer.data.pairs import SIDE_NAMES, Labels, Origin, Pairs, Rows
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs, Task
from verl_puer.readers.known import contradiction
from verl_puer.store.folder import ANSWERS
from verl_puer.store.lines import append_lines

CHOICES = "yes", "no", "skip"
# An id may come to name another record, so an answer holds only while its rows keep this share of their words.
SAME_RECORD = 0.8
MAX_WORDS, MAX_WORD_LENGTH = 60, 40

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    labels: Labels
    skipped: Pairs


def append_answer(root: Path, inputs: Inputs, left: int, right: int, answer: str) -> None:
    """Save one answer, so that it outlives a crash a moment later."""
    if answer not in CHOICES:
        raise InputError(f"An answer is yes, no or skip, not {answer!r}.")
    entry = {
        "left_id": inputs.task.link.left.keys[left],
        "right_id": inputs.task.link.right.keys[right],
        "answer": answer,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "records": [" ".join(_words(inputs, side, row)[:MAX_WORDS]) for side, row in enumerate((left, right))],
    }
    append_lines(root / ANSWERS, [entry])


def carry_answers(root: Path, earlier: Inputs, inputs: Inputs, successors: Sequence[Rows]) -> None:
    """Save again the answers that would not hold for the tables' next version, although their rows are still there.

    `successors` are the earlier rows' positions, by table, or -1.
    """
    before, after = read_answers(root, earlier, warns=False).labels, read_answers(root, inputs, warns=False).labels
    before = replace(before, left=successors[0][before.left], right=successors[-1][before.right])
    before = inputs.task.link.oriented(before[(before.left >= 0) & (before.right >= 0)])
    lost = before[before.look_up(after, after.is_match) != before.is_match]
    for pair, is_match in zip(lost.tuples(), lost.is_match, strict=True):
        append_answer(root, inputs, *pair, "yes" if is_match else "no")


def read_answers(root: Path, inputs: Inputs, *, warns: bool = True) -> Answers:
    """Return the last answer for each pair of these tables."""
    path, link, found, unusable = root / ANSWERS, inputs.task.link, [], dict[Any, int]()
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        ids: Any = number
        try:
            entry = json.loads(line)
            ids = frozenset((entry["left_id"], entry["right_id"]))
            rows = [table.row_of(entry[f"{side}_id"]) for side, table in zip(SIDE_NAMES, link.tables, strict=True)]
            if not all(_unchanged(inputs, side, row, entry["records"][side]) for side, row in enumerate(rows)):
                raise LookupError
            found.append((*rows, CHOICES.index(entry["answer"])))
            unusable.pop(ids, None)
        except (ValueError, LookupError, TypeError, AttributeError):
            if line.strip():
                unusable.setdefault(ids, number)
    if unusable and warns:
        logger.warning(
            "%s: %d answers, the first on line %d, are unreadable or about rows that have changed. They are not used.",
            *(path, len(unusable), min(unusable.values())),
        )
    left, right, choices = np.array(found[::-1], np.int64).reshape(-1, 3).T
    pairs = link.oriented(Pairs(left, right))
    _, latest = np.unique(pairs.keys.to_numpy(), return_index=True)
    pairs, answers = pairs[latest], np.array(CHOICES)[choices[latest]]
    return Answers(Labels.of(pairs, answers == "yes", Origin.REVIEWED)[answers != "skip"], pairs[answers == "skip"])


def labels_from_answers(root: Path, inputs: Inputs) -> Labels:
    """Return the answers of yes and no, for a fit. Neither they nor the known pairs may overrule the other."""
    answers, task = read_answers(root, inputs).labels, inputs.task
    disputed = answers[answers.isin(task.given) & (answers.isin(task.known) != answers.is_match)]
    if len(disputed):
        raise InputError(
            f"The known pairs and {root / ANSWERS} disagree on {named_pairs(task, disputed)[0]}. "
            "Remove it from the known pairs, or delete its answer's line."
        )
    answers = answers.without(task.given)
    check_consistent(answers, task)
    return answers


def check_consistent(answers: Labels, task: Task) -> None:
    """Refuse answers by which a chain of matches links two records that were said to differ."""
    labels = Labels.concat(answers, task.given)
    chain = contradiction(task.link, labels)
    if chain and min(chain) < len(answers):
        denial, *matches = named_pairs(task, labels[np.array(chain)])
        raise InputError(
            f"{denial} is said to be no match, but the matches {', '.join(matches)} make them one entity. "
            "Answer one of these pairs differently, or skip it."
        )


def named_pairs(task: Task, pairs: Pairs) -> list[str]:
    return [f"{task.link.left.keys[left]!r} with {task.link.right.keys[right]!r}" for left, right in pairs.tuples()]


def _words(inputs: Inputs, side: int, row: int) -> list[str]:
    read = inputs.as_read[inputs.task.link.tables[side].name]
    return [word[:MAX_WORD_LENGTH] for word in " ".join(read.cells.iloc[row].drop(read.id_column)).lower().split()]


def _unchanged(inputs: Inputs, side: int, row: int | None, text: str) -> bool:
    then = set(text.split())
    return row is not None and len(then & set(_words(inputs, side, row))) >= SAME_RECORD * len(then)
