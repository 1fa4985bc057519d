"""A review's answers: a log that only grows, in which a later line can replace or undo an earlier one."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from verl_puer.data.pairs import Labels, Pairs, Rows
from verl_puer.entities.answers import GROUPS, NO, SKIP, YES, Answer, Answers, Audited
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs, Task
from verl_puer.readers.known import contradiction
from verl_puer.store.folder import ANSWERS
from verl_puer.store.lines import append_lines, digest

# An id may come to name another record, so an answer holds only while its rows keep this share of their words.
SAME_RECORD = 0.8
MAX_WORDS, MAX_WORD_LENGTH = 60, 40

logger = logging.getLogger(__name__)


def new_answer(inputs: Inputs, answer: str, groups: list[list[int]], audited: Audited | None = None) -> Answer:
    keys = [[inputs.dataset.key(record) for record in group] for group in groups]
    return Answer(_id(keys, answer), answer, groups, datetime.now(UTC).isoformat(timespec="seconds"), audited)


def append_answers(root: Path, inputs: Inputs, answers: Sequence[Answer]) -> None:
    dataset, entries = inputs.dataset, []
    words = _words(inputs, [record for own in answers for record in own.records])
    for own in answers:
        entry: dict[str, Any]
        if own.answer == GROUPS:
            entry = {"id": own.id, GROUPS: [list(map(dataset.key, group)) for group in own.groups]}
        else:
            left, right = (table.keys[row] for table, row in map(dataset.locate, own.records))
            entry = {"left_id": left, "right_id": right}
        entry |= {"answer": own.answer, "time": own.time} | ({"audit": asdict(own.audited)} if own.audited else {})
        entries.append(entry | {"records": [" ".join(words[record][:MAX_WORDS]) for record in own.records]})
    append_lines(root / ANSWERS, entries)


def append_undo(root: Path, id_: str) -> None:
    append_lines(root / ANSWERS, [{"undo": id_}])


def read_answers(root: Path, inputs: Inputs, *, warns: bool = True) -> Answers:
    """Return the answers that stand, and that are about rows of these tables."""
    path, parsed = root / ANSWERS, dict[int, tuple[Answer, list[str]] | str | None]()
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        if line.strip():
            parsed[number] = None
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                parsed[number] = _parse(json.loads(line), inputs)
    named = [record for own in parsed.values() if isinstance(own, tuple) for record in own[0].records if record >= 0]
    words, standing, unusable = _words(inputs, named), dict[str, Answer](), dict[str | int, int]()
    for number, own in parsed.items():
        if isinstance(own, str):
            standing.pop(own, None)
        elif own and (answer := _still_there(*own, words)):
            unusable.pop(answer.id, None)
            standing.pop(answer.id, None)
            standing[answer.id] = answer
        else:
            unusable.setdefault(own[0].id if own else number, number)
    if unusable and warns:
        logger.warning(
            "%s: %d answers, the first on line %d, are unreadable or about rows that have changed. They are not used.",
            *(path, len(unusable), min(unusable.values())),
        )
    return Answers(inputs.task.link, list(standing.values()))


def carry_answers(root: Path, earlier: Inputs, inputs: Inputs, successors: Rows) -> None:
    """Save again the answers that would not hold for the tables' next version, although their rows are still there.

    `successors` says which record each earlier one is now, or -1.
    """
    moved = []
    for own in read_answers(root, earlier, warns=False).standing:
        answer = _among(own, successors[own.records].tolist())
        # A row that has moved to the other table of a link is in no pair with its old partner.
        if answer and (own.answer == GROUPS or inputs.job != "match" or _is_left_then_right(answer, inputs)):
            same_id = own.id if own.answer == GROUPS else new_answer(inputs, own.answer, answer.groups).id
            moved.append(replace(answer, id=same_id))
    held = {own.id: own for own in read_answers(root, inputs, warns=False).standing}
    lost = [place for place, own in enumerate(moved) if held.get(own.id) != own]
    if lost:
        # Those after it are saved again too, since the order decides which answer overrules which.
        append_answers(root, inputs, moved[lost[0] :])


def labels_from_answers(answers: Answers, task: Task) -> Labels:
    """Return the answers of yes and no, beside the known pairs. Neither may overrule the other."""
    said = answers.labels
    if len(disputed := said[said.isin(task.given) & (said.isin(task.known) != said.is_match)]):
        raise InputError(
            f"The known pairs and the review's answers disagree on {named_pairs(task, disputed)[0]}. "
            "Remove it from the known pairs, or undo the answer."
        )
    said = said.without(task.given)
    linked = contradiction(task.link, labels := Labels.concat(said, task.given))
    if linked and min(linked) < len(said):
        denial, *matches = named_pairs(task, labels[np.array(linked)])
        raise InputError(
            f"{denial} is said to be no match, but the matches {', '.join(matches)} make them one entity. "
            "Change or undo one of these answers, or split the cluster."
        )
    return said


def named_pairs(task: Task, pairs: Pairs) -> list[str]:
    return [f"{task.link.left.keys[left]!r} with {task.link.right.keys[right]!r}" for left, right in pairs.tuples()]


def _is_left_then_right(answer: Answer, inputs: Inputs) -> bool:
    left, right = answer.records
    return left < len(inputs.tables[0]) <= right


def _parse(entry: dict[str, Any], inputs: Inputs) -> tuple[Answer, list[str]] | str:
    """Return an answer and the words that its records had, or the id of one to undo. A missing record is -1."""
    if "undo" in entry:
        return str(entry["undo"])
    dataset, answer = inputs.dataset, entry["answer"]
    if answer == GROUPS:
        id_, keys = str(entry["id"]), entry[GROUPS]
    elif answer in (YES, NO, SKIP):
        left, right = inputs.task.link.tables
        keys = [[dataset.key_in(left, entry["left_id"])], [dataset.key_in(right, entry["right_id"])]]
        id_ = _id(keys, answer)
    else:
        raise ValueError(answer)
    groups = [[-1 if (record := dataset.record_of(key)) is None else record for key in group] for group in keys]
    texts = [text.lower() for text, _ in zip(entry["records"], chain.from_iterable(groups), strict=True)]
    return Answer(
        id_, answer, groups, str(entry.get("time", "")), entry.get("audit") and Audited(**entry["audit"])
    ), texts


def _id(keys: list[list[str]], answer: str) -> str:
    return digest(answer == GROUPS, sorted(map(sorted, keys)))


def _still_there(answer: Answer, texts: list[str], words: dict[int, list[str]]) -> Answer | None:
    def is_unchanged(record: int, then: set[str]) -> bool:
        return record >= 0 and len(then.intersection(words[record])) >= SAME_RECORD * len(then)

    both = zip(answer.records, texts, strict=True)
    return _among(answer, [record if is_unchanged(record, set(text.split())) else -1 for record, text in both])


def _among(answer: Answer, now: list[int]) -> Answer | None:
    """Return the answer with its records as they are `now`, without those that are -1, if two are left."""
    number = dict(zip(answer.records, now, strict=True))
    groups = [[number[record] for record in group if number[record] >= 0] for group in answer.groups]
    return replace(answer, groups=list(filter(None, groups))) if len(set(now) - {-1}) > 1 else None


def _words(inputs: Inputs, records: list[int]) -> dict[int, list[str]]:
    words = {}
    for table, read in zip(inputs.tables, inputs.as_read.values(), strict=True):
        first = inputs.dataset.first_record(table)
        rows = sorted({record - first for record in records if 0 <= record - first < len(table)})
        for row, cells in zip(rows, read.cells.iloc[rows].drop(columns=read.id_column).to_numpy(), strict=True):
            words[first + row] = [word[:MAX_WORD_LENGTH] for word in " ".join(cells).lower().split()]
    return words
