"""Measures the judge: F1 against pairs read with each set's model-labelled.csv, and what simulated judges do.

usage: python -m benchmarks.judge CHART.svg SET_FOLDER ...
"""

import logging
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import verl_puer
from tests.judge.simulated import JUDGES, write_grades
from verl_puer.metrics import PairMetrics
from verl_puer.readers.load import read_gold

BUDGETS = (150, 300, 600, 1000, 2000)


def measure(folder, out):
    """Yield the figures of one set."""
    test, is_whole = pd.read_csv(folder / "test.csv", dtype=str), not folder.name.startswith("wdc")

    def run(name, *settings):
        tables = folder / "tableA.csv", folder / "tableB.csv"
        run = verl_puer.match(*tables, known=folder / "known-0.csv", out=out / "run", overrides=settings)
        figures = {"judge": name, "budget": run.config.judge.max_pairs, "read": 0} | (run.summary["judge"] or {})
        figures["read"] = figures.get("pairs_asked", 0)
        if not is_whole:
            figures["pair F1"] = 100 * PairMetrics.from_flags(run.score(test)["match"], test["label"] == "1").f1
            return run, figures
        truth = run.evaluate(gold=folder / "matches.csv")
        figures |= {"pair F1": 100 * run.evaluate(pairs=test).f1, "table F1": 100 * truth.f1}
        for measure, own in run.summary["estimates"].items():
            figures[measure] = f"{getattr(truth, measure):.0%} in {own['low']:.0%} to {own['high']:.0%}"
        return run, figures

    base, figures = run("none")
    yield figures
    for budget in BUDGETS:
        yield run("recorded", f"judge.grades={folder / 'model-labelled.csv'}", f"judge.max_pairs={budget}")[1]
    truth = base.result.scores.isin(read_gold(folder / "matches.csv", base.inputs, base.config.tables))
    for name in JUDGES if is_whole else ():
        yield run(name, f"judge.grades={write_grades(name, base, truth, out / 'grades.csv')}")[1]


def main(chart, *folders):
    figure, axes = plt.subplots(1, len(folders), figsize=(2.3 * len(folders), 2.6), layout="constrained", squeeze=False)
    for axis, folder in zip(axes[0], folders, strict=True):
        with tempfile.TemporaryDirectory() as out:
            rows = pd.DataFrame(measure(folder, Path(out)))
        shown = ["judge", "budget", "read", "verdict", "pair F1", "table F1", "precision", "recall"]
        print(folder.name, rows.filter(shown).round(2).to_string(index=False), sep="\n", flush=True)
        curve = rows[rows["judge"].isin(["none", "recorded"])].sort_values("read")
        axis.plot(curve["read"], curve["pair F1"], marker="o")
        axis.set_title(folder.name, fontsize=10)
        axis.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("Pair F1")
    figure.supxlabel("Pairs read in fitting, with model-labelled grades", fontsize=10)
    plt.rcParams["svg.fonttype"] = "none"
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    logging.getLogger("verl_puer").setLevel(logging.ERROR)
    main(*map(Path, sys.argv[1:]))
