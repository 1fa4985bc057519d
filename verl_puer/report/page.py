"""The report of a run."""

from typing import Any

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Pairs
from verl_puer.inputs import Task
from verl_puer.report.html import render
from verl_puer.report.listing import decided_by
from verl_puer.report.records import cards, layout
from verl_puer.report.wording import decisions, judge, key_in
from verl_puer.scoring.model import Result

# These keep the file small enough for a browser.
MAX_MATCHES, MAX_FLAGGED, MAX_CHARACTERS = 20_000, 200, 300
BINS = 25
NOTES = {
    "suspect": "Looks wrong",
    "blocker": "Missed by the Blocker",
    "models": "The models would reject it",
}


def render_report(summary: dict[str, Any], task: Task, matches: pd.DataFrame, pairs: Pairs, result: Result) -> str:
    """Return the page. `matches` has the likeliest first, and the least sure are the ones to show if not all fit."""
    scores = result.scores
    link, known = task.link, scores.probability[scores.isin(task.known)]
    counts = np.histogram(scores.probability, BINS, (0, 1))[0]
    decades = max(int(np.ceil(np.log10(counts.max() + 1))), 1)
    flagged: dict[tuple[str, str], dict[str, Any]] = {}
    for pair in [*summary["suspect_known_pairs"], *summary["missed_known_pairs"]]:
        notes = flagged.setdefault((key_in(pair, "left"), key_in(pair, "right")), pair | {"notes": []})["notes"]
        notes.append(NOTES[pair.get("by", "suspect")])
    shown, pairs = matches.tail(MAX_MATCHES), link.oriented(pairs[-MAX_MATCHES:])
    grades = np.nan_to_num(pairs.look_up(scores, scores.grade), nan=-1).round().astype(int)
    shown = shown.assign(source=decided_by(pairs, scores, task, result.model), grade=grades)
    data = {
        "fields": layout(link),
        "flagged": cards(link, list(flagged.values())[:MAX_FLAGGED], MAX_CHARACTERS),
        "matches": cards(link, shown.to_dict("records"), MAX_CHARACTERS),
    }
    return render(
        "report",
        run=summary,
        decisions=decisions(summary) + ([("Judge", judge(summary), "judge")] if summary["judge"] else []),
        # On a log scale, since most candidates are near 0.
        bars=list(zip(counts.tolist(), (np.log10(counts + 1) / decades).tolist(), strict=True)),
        ticks=[(f"{10**power:,}", np.log10(10**power + 1) / decades) for power in range(decades)],
        known=pd.unique(known.round(3)).tolist(),
        data=data,
    )
