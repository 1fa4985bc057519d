"""Says why a pair matched, or did not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.report.summary import with_ids
from verl_puer.roles import Rows
from verl_puer.tables import Table, View
from verl_puer.data.formats import respell
from verl_puer.data.pairs import SIDES, among, look_up
from verl_puer.readers.load import Inputs
from verl_puer.scoring.scorer import Judge

STRANGERS, RIVALS = 8, 3


@dataclass(frozen=True)
class Explanation:
    """A field's `contribution` is in the Matcher's log-odds: how far the pair's score stands from midway between its
    score with that field agreeing, and with a stranger's value there. It is NaN for a blank or unaligned field.
    """

    left_id: str
    right_id: str
    match: bool
    compared: bool  # the run had the pair among its candidates
    probability: float  # the models' own, whatever the user said
    reasons: list[str]
    fields: pd.DataFrame  # left_column, right_column, left, right, contribution
    rivals: pd.DataFrame  # the other likeliest pairs of either record: left_id, right_id, probability, match


def explain(judge: Judge, inputs: Inputs, left: int, right: int) -> Explanation:
    view, scores = inputs.view, judge.passes[-1].fitted.scores
    pair = pd.DataFrame({"left": [left], "right": [right]})
    own = among(scores, pair)
    row = scores[own].iloc[0] if own.any() else judge.judge(view.oriented(pair)).iloc[0]
    ranked = scores[~own & ((scores["left"] == left) | (scores["right"] == right))]
    ranked = ranked.sort_values(["match", "probability"], ascending=False, kind="stable")
    rivals = pd.concat([ranked[ranked[side] == pair[side][0]].head(RIVALS) for side in SIDES], ignore_index=True)
    return Explanation(
        view.left.ids[left],
        view.right.ids[right],
        bool(row.get("match", False)),
        bool(own.any()),
        float(row["probability"]),
        _reasons(judge, inputs, pair, row, rivals),
        _fields(judge, inputs, left, right, float(row["similarity"])),
        with_ids(rivals, view).join(rivals[["probability", "match"]]),
    )


def _reasons(judge: Judge, inputs: Inputs, pair: pd.DataFrame, row: pd.Series, rivals: pd.DataFrame) -> list[str]:
    fitted, probability = judge.passes[-1].fitted, row["probability"]
    decision, [label] = fitted.decision, look_up(pair, inputs.labels, "label")
    above = probability >= decision.cutoff
    verdict = f"probability is {probability:.3f}, {'above' if above else 'below'} the cut-off of {decision.cutoff:.3f}."
    if not np.isnan(label):
        reasons = [f"You marked it as {'a match' if label else 'no match'}, which is never overruled."]
        reasons.append(f"The models' own {verdict}")
    elif "match" not in row:
        return ["It was never compared: the Blocker found nearer rows for both records.", f"Judged now, its {verdict}"]
    else:
        reasons = [f"Its {verdict}"]
        if above and not row["match"]:
            reasons.append(f"But {decision.cardinality.name} is enforced, and a rival has taken one of its records.")
        elif not above and (rivals["match"] & (rivals["score"] > row["score"])).any():
            reasons.append("A rival scores higher and is a match.")
    rank = row["rank"]
    reasons.append("The Blocker missed it." if np.isnan(rank) else f"The Blocker ranked it number {rank:.0f}.")
    before = look_up(pair, judge.passes[0].fitted.scores, "probability")[0]
    if before != probability:
        reasons.append(f"The LLM reread it, and moved it from {before:.3f}.")
    return reasons


def _fields(judge: Judge, inputs: Inputs, left: int, right: int, similarity: float) -> pd.DataFrame:
    """Vary the right record a field at a time, which any Matcher can score."""
    view, lines = inputs.view, list[dict[str, Any]]()
    a, b = view.left.record(left), view.right.record(right)
    variants, spans = [b], []
    for name in dict.fromkeys([*(column for _, column in inputs.alignment), *view.right.columns]):
        partners = [column for column in view.left.columns if (column, name) in inputs.alignment]
        agreeing = " ".join(
            respell([a[column]], view.left.format(column), view.right.format(name))[0]
            for column in partners
            if column in a
        )
        shown = " | ".join(a[column] for column in partners if column in a)
        lines.append(
            {"left_column": ", ".join(partners), "right_column": name, "left": shown, "right": b.get(name, "")}
        )
        values = [agreeing, *(view.right.columns[name][row] for row in _strangers(view.right, name))]
        spans.append(slice(len(variants), len(variants) + len(values)) if agreeing and name in b else None)
        variants += [b | {name: value} for value in values if spans[-1]]

    columns = {name: [variant.get(name, "") for variant in variants] for name in view.right.columns}
    small, first = View(view.left.take([left]), view.right.like([""] * len(variants), columns)), judge.passes[0]
    pairs = pd.DataFrame({"left": 0, "right": range(len(variants)), "view": 0, "similarity": similarity})
    scores = first.score(first.enriched(small, pairs), pairs)
    for line, span in zip(lines, spans, strict=True):
        line["contribution"] = scores[0] - (scores[span][0] + scores[span][1:].mean()) / 2 if span else np.nan
    aligned = {column for column, _ in inputs.alignment}
    lines += [
        {"left_column": name, "right_column": "", "left": a.get(name, ""), "right": ""}
        for name in view.left.columns
        if name not in aligned
    ]
    return pd.DataFrame(lines)


def _strangers(table: Table, name: str) -> Rows:
    """Rows are in the order of a hash, so the first are as good as any."""
    return np.flatnonzero(table.filled(name))[:STRANGERS]
