"""Says why a pair matched, or did not."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Link
from verl_puer.data.formats import respell
from verl_puer.data.pairs import SIDES, TOP_GRADE, Candidates, Pairs, Scores
from verl_puer.features.contradictions import contradictions
from verl_puer.features.sources import within_one_of
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Task
from verl_puer.report.listing import decided_by, with_ids
from verl_puer.scoring.context import Context, RowsInUse
from verl_puer.scoring.model import Result
from verl_puer.scoring.reading import Reader
from verl_puer.scoring.scorer import Scorer

OTHER_VALUES, RIVALS = 8, 3


@dataclass(frozen=True)
class Explanation:
    """A field's `contribution` is in the Matcher's log-odds: how far the pair's score stands from midway between its
    score with that field agreeing, and with another row's value there. It is NaN for a blank or unaligned field.
    """

    left_id: str
    right_id: str
    match: bool
    compared: bool  # the run had the pair among its candidates
    probability: float  # the models' own, whatever the user said
    grade: float | None  # the judge's, from 0 to 9, if it gave one
    decided_by: str  # known, reviewed, rule, judge or models
    reasons: list[str]
    fields: pd.DataFrame  # left_column, right_column, left, right, contribution
    rivals: pd.DataFrame  # the other likeliest pairs of either record: left_id, right_id, probability, match


def explain(scorer: Scorer, context: Context, task: Task, result: Result, pair: Pairs) -> Explanation:
    link, [(left, right)] = task.link, pair.tuples()
    oriented, result = link.oriented(pair), result.around(link, pair)
    compared = bool(oriented.isin(result.scores).any())
    if compared:
        own = result.scores[result.scores.isin(oriented)]
    else:
        own = scorer.score_unblocked(oriented, context, RowsInUse(task.store))
    rivals = other_pairs(link, result, pair)
    return Explanation(
        link.left.keys[left],
        link.right.keys[right],
        bool(result.are_matches(link, own).any()),
        compared,
        own.probability.item(),
        None if np.isnan(own.grade.item()) else own.grade.item(),
        str(decided_by(own, own, task, result.model).item()),
        reasons(task, result, own, rivals, compared),
        _fields(scorer, task.store, left, right, own.similarity.item()),
        with_ids(link, rivals, probability=rivals.probability, match=link.oriented(rivals).isin(result.matches)),
    )


def other_pairs(link: Link, result: Result, pair: Pairs) -> Scores:
    """Return each record's other pairs: its matches, and then the likeliest."""
    others = link.directed(result.scores[result.scores.shares_a_row_with(*link.directed(pair).ends)]).without(pair)
    others = others[np.lexsort([-others.probability, ~link.oriented(others).isin(result.matches)])]
    return Scores.concat(*(others[others.ends[side] == pair.ends[side]][:RIVALS] for side in SIDES))


def reasons(task: Task, result: Result, own: Scores, rivals: Scores, compared: bool) -> list[str]:
    """Say why the one pair `own` matched or did not."""
    decision, probability, rank = result.model.decision, own.probability.item(), own.rank.item()
    above, is_match = probability >= decision.cutoff, result.are_matches(task.link, own).any()
    verdict = f"probability is {probability:.3f}, {'above' if above else 'below'} the cut-off of {decision.cutoff:.3f}."
    through_others = ["But its records match others that match each other, so they are one entity."]
    is_required, is_forbidden = task.rules.requires(own).any(), task.rules.forbids(own).any()
    if own.isin(task.labels).any():
        said = [f"You marked it as {'a match' if is_match else 'no match'}, which is never overruled."]
        said += ["That overrules one of your rules."] if (is_forbidden if is_match else is_required) else []
        said.append(f"The models' own {verdict}")
    elif is_required or is_forbidden:
        said = [f"It falls under rules.{'always' if is_required else 'never'}, which overrules the models."]
        if is_match != is_required:
            said.append("But your answers or rules on other pairs of its records' entities decide otherwise.")
        said.append(f"The models' own {verdict}")
    elif not compared:
        said = ["It was never compared: the Blocker found nearer rows for both records."]
        return [*said, f"Judged now, its {verdict}", *(through_others if is_match else [])]
    else:
        said = [f"Its {verdict}"]
        ahead = rivals[rivals.matcher_logit > own.matcher_logit]
        if is_match and not above:
            said += through_others
        elif above and not is_match and not decision.enforced:
            said.append("But the other rows of its records' entities do not match each other, so they stay apart.")
        elif above and not is_match:
            said.append(f"But {decision.cardinality.name} is enforced, and a rival has taken one of its records.")
        elif not above and task.link.oriented(ahead).isin(result.matches).any():
            said.append("A rival scores higher and is a match.")
    if within_one_of(task.link, own, decision.duplicate_free).any():
        said.append("Both rows are in one table, which seems duplicate-free. If it is not, set tables.with_duplicates.")
    said += [
        f"Its records differ in their {kind}, which few matches here do. Mark one such pair as a match to allow it."
        for kind, has_it in contradictions(task.store, own, decision.contradictions).items()
        if has_it.any()
    ]
    said.append("The Blocker missed it." if np.isnan(rank) else f"The Blocker ranked it number {rank:.0f}.")
    return said + _judge_said(result, own)


def _judge_said(result: Result, own: Scores) -> list[str]:
    judge, grade, before = result.model.judge, own.grade.item(), own.before_judge.item()
    if judge is None or (np.isnan(grade) and round(before, 3) == round(own.probability.item(), 3)):
        return []
    if np.isnan(grade):
        return [f"The run has no grade of it, but the judge's grades of similar pairs moved it from {before:.3f}."]
    graded = f"The judge graded it {grade:.0f} of {TOP_GRADE}"
    return [f"{graded}, which moved it from {before:.3f}." if judge.is_trusted else f"{graded}, but is not trusted."]


def _fields(scorer: Scorer, store: FeatureStore, left: int, right: int, similarity: float) -> pd.DataFrame:
    """Vary the right record a field at a time, which any Matcher can score."""
    link, lines = store.link, list[dict[str, Any]]()
    a, b = link.records(left, right)
    variants, spans = [b], []
    for name in dict.fromkeys([*(column for _, column in link.alignment), *link.right.columns]):
        partners = [column for column in link.left.columns if (column, name) in link.alignment]
        agreeing = " ".join(
            respell([a[column]], link.left.formats[column], link.right.formats[name])[0]
            for column in partners
            if column in a
        )
        shown = " | ".join(a[column] for column in partners if column in a)
        lines.append(
            {"left_column": ", ".join(partners), "right_column": name, "left": shown, "right": b.get(name, "")}
        )
        # Rows are in the order of a hash, so the first are as good as any.
        values = [agreeing, *islice(filter(None, link.right.columns[name]), OTHER_VALUES)]
        spans.append(slice(len(variants), len(variants) + len(values)) if agreeing and name in b else None)
        variants += [b | {name: value} for value in values if spans[-1]]

    columns = {name: [variant.get(name, "") for variant in variants] for name in link.right.columns}
    varied = replace(link.right, name="variants", ids=[""] * len(variants), columns=columns, sources=[])
    records = RowsInUse(FeatureStore(Link(link.left.take([left]), varied, link.alignment)))
    pairs = Pairs.at([0] * len(variants), range(len(variants)))
    candidates = Candidates.unranked(pairs, np.full(len(pairs), similarity))
    scores = Reader(scorer.roles, scorer.model.trained, records).match(candidates).matcher_logit
    for line, span in zip(lines, spans, strict=True):
        line["contribution"] = scores[0] - (scores[span][0] + scores[span][1:].mean()) / 2 if span else np.nan
    aligned = {column for column, _ in link.alignment}
    lines += [
        {"left_column": name, "right_column": "", "left": a.get(name, ""), "right": ""}
        for name in link.left.columns
        if name not in aligned
    ]
    return pd.DataFrame(lines)
