"""A result's estimates of its own precision and recall, from whatever there is to measure them by."""

from dataclasses import asdict
from typing import Any

import numpy as np

from verl_puer.data.pairs import Labels
from verl_puer.inputs import Task
from verl_puer.scoring.audit import audited_precision, audited_recall
from verl_puer.scoring.estimates import (
    estimate_precision,
    estimate_recall,
    look_typical,
    narrowed_recall,
    recall_by_probabilities,
)
from verl_puer.scoring.model import Result

FEW_SUSPECTED = 0.1  # for each match
PRECISION_ASSUMES = {
    "probabilities": "False matches are up to 3.5 times as likely as their probabilities say, and up to 3% are unseen.",
    "audit": "Your answers on {} random matches are right.",
}
RECALL_ASSUMES = {
    "known pairs": "The known pairs are a random sample of the matches. The run sees no sign that they are not.",
    "probabilities": "There are no typical known pairs to measure it by, so it rests on the probabilities, and cannot "
    "see matches that look nothing alike. To measure it, find the matches of 50 random rows, and give them as known.",
    "copies": "The run has learned from exact copies, and rejects many other pairs that look alike. If those match "
    "too, give 50 matches that are not copies as known.",
    "audit": "Your answers on {} rejected pairs are right, and up to 10% of the matches look nothing alike.",
}


def precision_of(task: Task, result: Result, audited: Labels) -> dict[str, Any]:
    """`audited` are the answers on a random sample of the matches."""
    accepted = result.matches.without(task.labels).probability
    basis = "audit" if len(audited) else "probabilities"
    interval = audited_precision(accepted, audited.is_match) if len(audited) else estimate_precision(accepted)
    return asdict(interval) | {"assumes": PRECISION_ASSUMES[basis].format(len(audited)), "basis": basis}


def recall_of(task: Task, result: Result, found_unaided: int, audited: Labels, precision: float) -> dict[str, Any]:
    """`audited` are the answers on a sample of the rejected pairs."""
    scores, known, judge = result.scores, task.known, result.model.judge
    rejected = scores[~result.are_matches(task.link, scores)].without(task.labels).probability
    are_typical = look_typical(scores, known, result.matches)
    if len(audited := audited[audited.isin(scores)]):
        predicted = len(result.matches.without(task.labels))
        found = len(result.matches) - (1 - precision) * predicted
        # The known pairs were trained on, which flatters them, so each counts as half an answer.
        of_known = (found_unaided / 2, (len(known) - found_unaided) / 2) if are_typical else (0, 0)
        sampled = audited.look_up(scores, scores.probability)
        interval, basis = audited_recall(found, rejected, sampled, audited.is_match, of_known), "audit"
    elif are_typical:
        interval, basis = estimate_recall(found_unaided, len(known)), "known pairs"
        # Within one table, a match need not be proposed, since it can be found through other rows.
        if judge and judge.is_trusted and not task.link.within_one_table:
            proposed = estimate_recall(int((~np.isnan(known.look_up(scores, scores.rank))).sum()), len(known))
            interval = narrowed_recall(interval, proposed, result.matches.probability, rejected)
    else:
        suspected = result.model.decision.behind_copies * len(result.matches)
        interval = recall_by_probabilities(result.matches.probability, rejected, suspected)
        basis = "copies" if suspected > max(rejected.sum(), FEW_SUSPECTED * len(result.matches)) else "probabilities"
    return asdict(interval) | {"assumes": RECALL_ASSUMES[basis].format(len(audited)), "basis": basis}
