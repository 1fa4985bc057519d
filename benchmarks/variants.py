"""Runs `compact` with a part switched off, or with fewer, easier or partly wrong known pairs.

usage: python benchmarks/variants.py labels|ablations DRAWS SET_FOLDER ...

`labels` prints table F1, and `ablations` prints pair F1 on valid.csv, since the defaults follow from it. A set's
runs share one process, and so compare each pair only once.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.api.roles import build_roles
from verl_puer.api.fit import fit, prepare
from verl_puer.config.load import load_config
from verl_puer.metrics import Scores
from verl_puer.readers.alignment import align
from verl_puer.data.pairs import SIDES, among, union
from verl_puer.readers.load import read_pairs
from verl_puer.store.results import Fitted
from verl_puer.scoring.estimates import suspects

ABLATIONS = {
    "defaults": [],
    "no Selector": ["workflow.selector=false"],
    "SFT alone": ["compact.iterations=0"],
    "fixed weights": ["reward.adaptive=false"],
    "literal weights": ["reward.rule=paper"],
    "beta = 0": ["reward.beta=0"],
    "no co-training": ["workflow.cotraining=false"],
}


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.inputs = prepare(folder / "tableA.csv", folder / "tableB.csv", folder / "known-0.csv", load_config())
        self.view = self.inputs.view
        self.gold = union(self.pairs("matches"))

    def pairs(self, name):
        return read_pairs(self.folder / f"{name}.csv", "pairs", self.inputs)

    def run(self, known, overrides=()):
        """Return the fitted run, and the pairs that it accepts."""
        config, known = load_config("compact", overrides), union(known).sort_values(SIDES, ignore_index=True)
        inputs = replace(self.inputs, given=known, alignment=align(self.view, known))
        with tempfile.TemporaryDirectory() as out:
            fitted = Fitted.load(fit(inputs, config, build_roles(config, inputs.alignment), Path(out))[1][-1], Path(out))
        return fitted, fitted.matches

    def easy(self, draw):
        """Draw 50 training matches from the half whose records share the most words."""
        matches = union(self.pairs("train").query("label == 1"))
        tables = self.view.left, self.view.right
        left, right = (
            [set(" ".join(table.record(row).values()).lower().split()) for row in matches[side]]
            for table, side in zip(tables, SIDES, strict=True)
        )
        overlap = np.array([len(a & b) / len(a | b) for a, b in zip(left, right, strict=True)])
        return matches[overlap >= np.median(overlap)].sample(50, random_state=draw)

    def wrong(self, known, draw):
        """Draw three known left records, each with one of its five nearest right records that is no match."""
        near = build_roles(load_config(), self.inputs.alignment).blocker.retrieve(None, self.view).query("rank <= 5")
        near = near[~among(near, self.gold) & near["left"].isin(known["left"])]
        each = near.sample(frac=1, random_state=draw).drop_duplicates("left")
        return each.sample(3, random_state=draw)[SIDES].assign(label=1)

    def labels(self, draw):
        known = self.pairs(f"known-{draw}")
        wrong = self.wrong(known, draw)
        kept = known.drop(known[known["left"].isin(wrong["left"])].drop_duplicates("left").index)
        for name, given in ("10", known.head(10)), ("easy", self.easy(draw)), ("3 wrong", pd.concat([kept, wrong])):
            fitted, found = self.run(given)
            found, gold = (pairs[~among(pairs, given)] for pairs in (found, self.gold))
            yield name, 100 * Scores(among(found, gold).sum(), len(found), len(gold)).f1
        flagged = among(suspects(fitted.scores, given, fitted.decision.cardinality), wrong)
        yield "right flags", flagged.sum()
        yield "false flags", (~flagged).sum()
        yield "at least 2 right", flagged.sum() >= 2

    def ablations(self, draw):
        valid = self.pairs("valid")
        for name, overrides in ABLATIONS.items():
            _, found = self.run(self.pairs(f"known-{draw}"), overrides)
            yield name, 100 * Scores.from_flags(among(valid, found), valid["label"]).f1


if __name__ == "__main__":
    study, draws, *folders = sys.argv[1:]
    for folder in map(Path, folders):
        bench = Bench(folder)
        means = pd.DataFrame([dict(getattr(bench, study)(draw)) for draw in range(int(draws))]).mean()
        print(folder.name, means.round(2).to_dict(), flush=True)
