"""A review's answers: a log that only grows, in which a pair's last line counts."""

import json
import logging
import os
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from verl_puer.errors import InputError
from verl_puer.data.pairs import SIDES, look_up
from verl_puer.readers.known import contradiction
from verl_puer.readers.load import Inputs
from verl_puer.store.folder import ANSWERS

LABELS = {"yes": 1, "no": 0, "skip": -1}
# An id may come to name another record, so an answer holds only while its rows keep this share of their words.
SAME_RECORD = 0.8
MAX_WORDS = 60

logger = logging.getLogger(__name__)


def append_answer(root: Path, inputs: Inputs, left: int, right: int, answer: str) -> None:
    """Save one answer, so that it outlives a crash a moment later."""
    if answer not in LABELS:
        raise InputError(f"An answer is yes, no or skip, not {answer!r}.")
    entry = {
        "left_id": inputs.view.left.ids[left],
        "right_id": inputs.view.right.ids[right],
        "answer": answer,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "records": [" ".join(_words(inputs, side, row)[:MAX_WORDS]) for side, row in enumerate((left, right))],
    }
    with (root / ANSWERS).open("a+b") as file:
        # A full disk may have cut the last line short.
        torn = file.tell() > 0 and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n"
        file.write(b"\n" * torn + json.dumps(entry, ensure_ascii=False).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read_answers(root: Path, inputs: Inputs) -> pd.DataFrame:
    """Return each answered pair of these tables once, as `left`, `right` and `label`, which is -1 for a skip."""
    path, found, unusable = root / ANSWERS, [], []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            entry = json.loads(line)
            rows = [table.row_of(entry[f"{side}_id"]) for side, table in zip(SIDES, inputs.view.tables, strict=True)]
            if not all(_unchanged(inputs, side, row, entry["records"][side]) for side, row in enumerate(rows)):
                raise LookupError
            found.append((*rows, LABELS[entry["answer"]]))
        except (ValueError, LookupError, TypeError, AttributeError):
            unusable += [number] * bool(line.strip())
    if unusable:
        logger.warning(
            "%s: %d answers, the first on line %d, are unreadable or about rows that have changed. They are not used.",
            *(path, len(unusable), unusable[0]),
        )
    answers = inputs.view.oriented(pd.DataFrame(found, columns=[*SIDES, "label"], dtype="int64"))
    return answers.drop_duplicates(SIDES, keep="last").sort_values(SIDES, ignore_index=True)


def labels_from_answers(root: Path, inputs: Inputs) -> pd.DataFrame:
    """Return the answers of yes and no, for a fit. Neither they nor the known pairs may overrule the other."""
    answers = read_answers(root, inputs).query("label >= 0")
    given = look_up(answers, inputs.given, "label")
    for left, right in answers.loc[given == 1 - answers["label"], SIDES].to_numpy().tolist():
        raise InputError(
            f"The known pairs and {root / ANSWERS} disagree on {inputs.view.left.ids[left]!r} with "
            f"{inputs.view.right.ids[right]!r}. Remove it from the known pairs, or delete its answer's line."
        )
    answers = answers[pd.isna(given)].reset_index(drop=True)
    check_consistent(answers, inputs)
    return answers


def check_consistent(answers: pd.DataFrame, inputs: Inputs) -> None:
    """Refuse answers by which a chain of matches links two records that were said to differ."""
    labels = pd.concat([answers[answers["label"] >= 0], inputs.given], ignore_index=True)
    chain = contradiction(labels, inputs.view)
    if chain and min(chain) < len(labels) - len(inputs.given):
        denial, *matches = (
            f"{inputs.view.left.ids[left]!r} with {inputs.view.right.ids[right]!r}"
            for left, right in labels.loc[chain, SIDES].to_numpy().tolist()
        )
        raise InputError(
            f"{denial} is said to be no match, but the matches {', '.join(matches)} make them one entity. "
            "Answer one of these pairs differently, or skip it."
        )


def _words(inputs: Inputs, side: int, row: int) -> list[str]:
    at = min(side, len(inputs.originals) - 1)
    return [word[:40] for word in " ".join(inputs.originals[at].iloc[row].drop(inputs.id_columns[at])).lower().split()]


def _unchanged(inputs: Inputs, side: int, row: int | None, text: str) -> bool:
    then = set(text.split())
    return row is not None and len(then & set(_words(inputs, side, row))) >= SAME_RECORD * len(then)
