"""The first page of a run: what went in, what came out, how far to trust it, and what to do next."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from verl_puer.data.pairs import Pairs
from verl_puer.report.catalogue import Catalogue, Json
from verl_puer.report.html import fragment
from verl_puer.report.listing import listed_pairs
from verl_puer.report.wording import decisions, judge, rules
from verl_puer.scoring.calibration import distance_from

BINS, MAX_FLAGGED = 25, 50
NOTES = {"suspect": "Looks wrong", "blocker": "Missed by the Blocker", "models": "The models would reject it"}
# A refit is worth its time from this many answers, and an audit where an interval is this wide.
ENOUGH_TO_REFIT, WIDE_INTERVAL = 10, 0.12
CLOSE_CALL, MANY_CLOSE_CALLS = 1.0, 0.02  # in log-odds from the cut-off, and as a share of the matches


@dataclass(frozen=True)
class Step:
    view: str
    title: str
    reason: str


def render_overview(summary: dict[str, Any], catalogue: Catalogue, unlearned: int) -> str:
    """`unlearned` counts the answers since the last fit."""
    inputs, scores = catalogue.inputs, catalogue.result.scores
    counts = np.histogram(scores.probability, BINS, (0, 1))[0]
    decades = max(int(np.ceil(np.log10(counts.max() + 1))), 1)
    decided = decisions(summary)
    decided += [("Rules", rules(summary), "rules.always, rules.never")] if summary["rules"] else []
    tables = [(table["name"], table["rows"]) for table in summary["tables"]] or [
        (read.stem or (name if summary["job"] == "match" else "table"), len(read.cells))
        for name, read in inputs.as_read.items()
    ]
    return fragment(
        "overview",
        run=summary,
        tables=tables,
        unmatched=len(catalogue.unmatched),
        trust=_trust(summary),
        judge=summary["judge"] and judge(summary),
        step=_next_step(summary, catalogue, unlearned),
        decisions=decided,
        # On a log scale, since most candidates are near 0.
        bars=list(zip(counts.tolist(), (np.log10(counts + 1) / decades).tolist(), strict=True)),
        ticks=[(f"{10**power:,}", np.log10(10**power + 1) / decades) for power in range(decades)],
        known=np.unique(scores.probability[scores.isin(inputs.task.known)].round(2)).tolist(),
    )


def flagged_pairs(summary: dict[str, Any], catalogue: Catalogue) -> list[Json]:
    """Return the known pairs to check, each with its `notes`."""
    listed = [*summary["suspect_known_pairs"], *summary["missed_known_pairs"]]
    notes: dict[tuple[int, int], list[str]] = {}
    pairs = listed_pairs(catalogue.inputs.task.link, listed)
    for rows, pair in zip(pairs.tuples(), listed, strict=True):
        notes.setdefault(rows, []).append(NOTES[pair.get("by", "suspect")])
    described = catalogue.pairs(Pairs.union(pairs)[:MAX_FLAGGED])
    return [pair | {"notes": own} for pair, own in zip(described, notes.values(), strict=False)]


def _trust(summary: dict[str, Any]) -> list[str]:
    def span(low: float, high: float) -> str:
        # Rounded outwards, so that the words promise no more than the interval does.
        least, most = int(np.floor(round(100 * low, 6))), int(np.ceil(round(100 * high, 6)))
        return f"up to {most}" if least == 0 else f"{least} to {most}"

    precision, recall = (summary["estimates"][name] for name in ("precision", "recall"))
    said = [
        f"Of every 100 predicted matches, probably {span(1 - precision['high'], 1 - precision['low'])} are wrong.",
        f"Of every 100 true matches, probably {span(1 - recall['high'], 1 - recall['low'])} are missed.",
    ]
    is_audited = "audit" in (precision["basis"], recall["basis"])
    return [
        *said,
        "Your audit measured this." if is_audited else "That is the run's own estimate, which nobody has checked.",
    ]


def _next_step(summary: dict[str, Any], catalogue: Catalogue, unlearned: int) -> Step:
    result, estimates = catalogue.result, summary["estimates"].values()
    scores = result.scores[distance_from(result.model.decision.cutoff, result.scores.probability) < CLOSE_CALL]
    close_calls = len(scores.without(catalogue.inputs.task.labels))
    is_audited = any(own["basis"] == "audit" for own in estimates)
    is_vague = any(own["high"] - own["low"] > WIDE_INTERVAL for own in estimates)
    if is_vague and not is_audited and unlearned < ENOUGH_TO_REFIT:
        return Step("audit", "Audit 50 random pairs", "That takes a few minutes, and measures how good the result is.")
    if unlearned >= ENOUGH_TO_REFIT:
        reason = f"Your {unlearned:,} new answers can also mend pairs that you have not seen."
        return Step("refit", "Refit", reason + " The new result will need an audit of its own." * is_audited)
    if close_calls > MANY_CLOSE_CALLS * len(result.matches):
        return Step("queue", "Answer the doubtful pairs", f"{close_calls:,} pairs are close calls.")
    return Step(
        "clusters",
        "Look over the most doubtful clusters",
        "Few pairs are close calls. If these look right, you are done.",
    )
