"""Audits runs with answers from the gold list, and says how often the intervals hold the truth, and how wide they are.

usage: python benchmarks/audit.py SET_FOLDER ...
"""

import logging
import sys
import tempfile
from pathlib import Path

import pandas as pd

import verl_puer

KNOWN = [None, *(f"known-{draw}.csv" for draw in range(4))]


def audited(folder, known, out):
    """Yield the estimates before and after one audit."""
    run = verl_puer.match(folder / "tableA.csv", folder / "tableB.csv", known=known and folder / known, out=out)
    gold = set(pd.read_csv(folder / "matches.csv", dtype=str).itertuples(index=False, name=None))
    for pair in run.audit().itertuples(index=False, name=None):
        run.answer(*pair, "yes" if pair in gold else "no", audit=True)
    for when, own in ("before", run), ("after", run.obey_answers()):
        truth = own.evaluate(gold=folder / "matches.csv")
        for name, interval in own.summary["estimates"].items():
            yield {
                "set": folder.name,
                "measure": name,
                "when": when,
                "held": interval["low"] <= getattr(truth, name) <= interval["high"],
                "width": 100 * (interval["high"] - interval["low"]),
                "error": 100 * abs(interval["estimate"] - getattr(truth, name)),
            }


if __name__ == "__main__":
    logging.getLogger("verl_puer").setLevel(logging.ERROR)
    rows = []
    for folder in map(Path, sys.argv[1:]):
        for known in KNOWN:
            with tempfile.TemporaryDirectory() as out:
                rows += audited(folder, known, out)
    by_run = pd.DataFrame(rows).groupby(["set", "measure", "when"], sort=False)
    print(by_run.agg({"held": "sum", "width": "mean", "error": "mean"}).unstack().round(1).to_string())
