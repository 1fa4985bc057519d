"""Draws pair F1 by set, from the output of `puer benchmark --json` and of peers/run.sh.

usage: python benchmarks/plot.py OUT.svg FIGURES.jsonl ...
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from verl_puer.benchmarks.catalogue import BENCHMARKS

STYLES = {
    "compact": ("compact, each draw", "o", "tab:blue"),
    "pyjedai": ("pyJedAI", "s", "tab:orange"),
    "splink": ("Splink", "^", "tab:green"),
    "paper": ("the paper's figure (7B)", "|", "black"),
}

if __name__ == "__main__":
    out, *files = sys.argv[1:]
    runs = pd.concat(pd.read_json(file, lines=True) for file in files)
    sets = list(runs["set"].unique())
    paper = pd.DataFrame({"set": sets, "tool": "paper", "pair F1": [BENCHMARKS[name].paper[2] for name in sets]})
    runs = pd.concat([runs, paper]).fillna({"tool": "compact"})

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "puer"})
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    for tool, (label, marker, colour) in STYLES.items():
        own = runs[runs["tool"] == tool]
        axes.scatter(own["pair F1"], own["set"].map(sets.index), 60, colour, marker=marker, alpha=0.6, label=label)
    axes.set(xlabel="pair F1", yticks=range(len(sets)), yticklabels=sets, ylim=(len(sets) - 0.5, -0.5))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(out, metadata={"Date": None})
