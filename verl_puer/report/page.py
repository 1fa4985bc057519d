"""The report of a run."""

from typing import Any

import numpy as np
import pandas as pd

from verl_puer.report.html import render
from verl_puer.report.records import cards, layout
from verl_puer.report.wording import decisions
from verl_puer.data.pairs import among
from verl_puer.readers.load import Inputs

# These keep the file small enough for a browser.
MAX_MATCHES, MAX_FLAGGED, MAX_CHARACTERS = 20_000, 200, 300
BINS = 25
NOTES = {
    "suspect": "Looks wrong",
    "blocker": "Missed by the Blocker",
    "models": "The models would reject it",
}


def render_report(summary: dict[str, Any], inputs: Inputs, matches: pd.DataFrame, scores: pd.DataFrame) -> str:
    """Return the page. `matches` has the likeliest first, and the least sure are the ones to show if not all fit."""
    view, scores = inputs.view, inputs.view.once(scores)
    known = scores.loc[among(scores, inputs.known), "probability"]
    counts = np.histogram(scores["probability"], BINS, (0, 1))[0]
    decades = max(int(np.ceil(np.log10(counts.max() + 1))), 1)
    flagged: dict[tuple[str, str], dict[str, Any]] = {}
    for pair in [*summary["suspect_known_pairs"], *summary["missed_known_pairs"]]:
        notes = flagged.setdefault((pair["left_id"], pair["right_id"]), pair | {"notes": []})["notes"]
        notes.append(NOTES[pair.get("by", "suspect")])
    shown = matches.tail(MAX_MATCHES)[["left_id", "right_id", "probability", "source"]]
    data = {
        "fields": layout(inputs),
        "flagged": cards(view, list(flagged.values())[:MAX_FLAGGED], MAX_CHARACTERS),
        "matches": cards(view, shown.to_dict("records"), MAX_CHARACTERS),
    }
    return render(
        "report",
        run=summary,
        decisions=decisions(summary),
        # On a log scale, since most candidates are near 0.
        bars=list(zip(counts.tolist(), (np.log10(counts + 1) / decades).tolist(), strict=True)),
        ticks=[(f"{10**power:,}", np.log10(10**power + 1) / decades) for power in range(decades)],
        known=known.round(3).unique().tolist(),
        data=data,
    )
