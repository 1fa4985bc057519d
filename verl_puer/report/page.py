"""The report: one file that holds the pages of a run, and as much of its result as a browser can."""

from typing import Any

import numpy as np

from verl_puer.data.pairs import Rows
from verl_puer.report.catalogue import Catalogue
from verl_puer.report.html import application
from verl_puer.report.overview import flagged_pairs, render_overview

# The clusters and the unmatched records each get this much, and a cluster shows so many of its rows.
MAX_RECORDS, MAX_CHARACTERS, MAX_MEMBERS = 10_000, 3_000_000, 200
MAX_MATCHES, MAX_RECORD_SIZE = 20_000, 100_000  # a longer record would crowd out many others


def render_report(summary: dict[str, Any], catalogue: Catalogue) -> str:
    """If not everything fits, the most doubtful clusters and the nearest misses are kept."""
    inputs, flagged = catalogue.inputs, flagged_pairs(summary, catalogue)
    sizes = np.concatenate([read.cells.map(len).sum(axis=1) for read in inputs.as_read.values()])

    def that_fit(records: Rows) -> Rows:
        records = records[sizes[records] <= MAX_RECORD_SIZE][:MAX_RECORDS]
        return records[np.cumsum(sizes[records]) <= MAX_CHARACTERS]

    members = {id_: catalogue.members(id_) for id_ in catalogue.doubt.index[: MAX_RECORDS // 2].tolist()}
    clustered = that_fit(np.concatenate([np.zeros(0, np.int64), *(own[:MAX_MEMBERS] for own in members.values())]))
    unmatched, ends = that_fit(catalogue.unmatched), inputs.dataset.records(inputs.task.link, catalogue.matches)
    # Two records can match and yet be in no cluster together.
    alone = np.setdiff1d(np.r_[ends.ends], np.flatnonzero(np.isin(catalogue.ids, catalogue.doubt.index)))
    in_flagged = np.array([pair[side] for pair in flagged for side in ("left", "right")], np.int64)
    shown = np.unique(np.r_[clustered, unmatched, that_fit(alone), in_flagged])
    matches = catalogue.matches[np.isin(ends.left, shown) & np.isin(ends.right, shown)][:MAX_MATCHES]

    is_shown, doubt = np.isin(np.arange(len(sizes)), clustered), catalogue.doubt
    ids = doubt.index[doubt.index.isin(catalogue.ids[clustered])].to_numpy()
    clusters = zip(ids.tolist(), doubt[ids].round(2).tolist(), catalogue.golden_cells(ids), strict=True)
    data = {
        "fields": catalogue.fields,
        "overview": render_overview(summary, catalogue, summary["counts"]["answers_since_fit"]),
        "records": dict(zip(shown.tolist(), catalogue.records(shown), strict=True)),
        "flagged": flagged,
        "clusters": [
            {
                "id": id_,
                "doubt": own,
                "golden": golden,
                "size": len(members[id_]),
                "members": members[id_][is_shown[members[id_]]].tolist(),
            }
            for id_, own, golden in clusters
        ],
        "unmatched": list(zip(unmatched.tolist(), catalogue.nearest_outside[unmatched].round(2).tolist(), strict=True)),
        "matches": catalogue.pairs(matches),
        "totals": {
            "records": len(sizes),
            "clusters": len(doubt),
            "unmatched": len(catalogue.unmatched),
            "matches": len(ends),
        },
    }
    return application("Report", ["report/pages/report.js"], data=data)
