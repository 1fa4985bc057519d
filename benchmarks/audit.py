"""Audits runs with answers from the gold list, and says how often the intervals hold the truth, and how wide they are.

usage: python benchmarks/audit.py SET_FOLDER ...
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import verl_puer
from verl_puer.api.reviewing import AUDIT_SIZE
from verl_puer.data.pairs import Labels, Origin
from verl_puer.readers.load import read_gold
from verl_puer.report.estimates import precision_of, recall_of
from verl_puer.scoring.audit import MATCH_SHARE, draw

KNOWN, AUDITS = [None, "known-0.csv", "known-1.csv"], 20


def audited(folder, known, out):
    """Yield a run's own estimates, and those after each of several audits."""
    run = verl_puer.match(folder / "tableA.csv", folder / "tableB.csv", known=known and folder / known, out=out)
    task, result, truth = run.inputs.task, run.result, run.evaluate(gold=folder / "matches.csv")
    gold, unaided = (
        read_gold(folder / "matches.csv", run.inputs, run.config.tables),
        run.summary["counts"]["known_matches_found_unaided"],
    )
    matches, rejected = result.matches.without(task.labels), result.scores.without(result.matches)
    rejected, size = rejected[rejected.probability > 0], round(MATCH_SHARE * AUDIT_SIZE)
    for seed in map(str, range(AUDITS)):
        drawn = (
            draw(matches, np.ones(len(matches)), size, seed),
            draw(rejected, rejected.probability, AUDIT_SIZE - size, seed),
        )
        of_matches, of_rejected = (Labels.of(pairs, pairs.isin(gold), Origin.REVIEWED) for pairs in drawn)
        precision = precision_of(task, result, of_matches)
        after = {"precision": precision, "recall": recall_of(task, result, unaided, of_rejected, precision["estimate"])}
        for when, estimates in ("before", run.summary["estimates"]), ("after", after):
            for name, interval in estimates.items():
                yield {
                    "set": folder.name,
                    "measure": name,
                    "when": when,
                    "held": 100 * (interval["low"] <= getattr(truth, name) <= interval["high"]),
                    "width": 100 * (interval["high"] - interval["low"]),
                }


if __name__ == "__main__":
    logging.getLogger("verl_puer").setLevel(logging.ERROR)
    rows = []
    for folder in map(Path, sys.argv[1:]):
        for known in KNOWN:
            with tempfile.TemporaryDirectory() as out:
                rows += audited(folder, known, out)
    by_run = pd.DataFrame(rows).groupby(["set", "measure", "when"], sort=False)
    print(by_run.mean().unstack().round().to_string())
