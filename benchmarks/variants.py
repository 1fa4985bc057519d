"""Runs `compact` with a part switched off, or with fewer or partly wrong known pairs.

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

from verl_puer.api.fit import fit, prepare
from verl_puer.api.roles import build_roles
from verl_puer.config.load import load_config
from verl_puer.data.pairs import Labels, Origin, Pairs
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import Task
from verl_puer.metrics import PairMetrics
from verl_puer.readers.alignment import align
from verl_puer.readers.load import read_gold, read_labelled
from verl_puer.scoring.estimates import suspects
from verl_puer.store.results import load_result

ABLATIONS = {
    "defaults": [],
    "no Selector": ["workflow.selector=false"],
    "SFT alone": ["compact.iterations=0"],
    "fixed weights": ["reward.adaptive=false"],
    "literal weights": ["reward.rule=paper"],
    "beta = 0": ["reward.beta=0"],
    "no co-training": ["workflow.cotraining=false"],
}


def one_per_left_row(pairs):
    return pairs[np.sort(np.unique(pairs.left, return_index=True)[1])]


class Bench:
    def __init__(self, folder):
        self.folder, self.config = folder, load_config()
        self.inputs = prepare(folder / "tableA.csv", folder / "tableB.csv", folder / "known-0.csv", self.config)
        self.store, self.link = self.inputs.task.store, self.inputs.task.link
        self.gold, self.stores = self.matches("matches"), {self.link.alignment: self.store}

    def matches(self, name):
        return read_gold(self.folder / f"{name}.csv", self.inputs, self.config.tables)

    def run(self, known, overrides=()):
        """Return the result of a run with these known matches."""
        known = Labels.of(known[np.argsort(known.keys)], True, Origin.KNOWN)
        link = replace(self.link, alignment=align(self.store, known, None))
        store = self.stores.setdefault(link.alignment, FeatureStore(link, self.store.sides))
        inputs = replace(self.inputs, tasks=[Task(store, known)])
        with tempfile.TemporaryDirectory() as out:
            _, [saved] = fit(inputs, load_config("compact", overrides), build_roles, Path(out))
            return load_result(saved, Path(out))

    def wrong(self, known, draw):
        """Draw three known left records, each with one of its five nearest right records that is no match."""
        near = build_roles(self.config).blocker.retrieve(None, self.store).without(self.gold)
        near = near[(near.rank <= 5) & np.isin(near.left, known.left)]
        return one_per_left_row(near.sample(len(near), draw)).sample(3, draw)

    def labels(self, draw):
        known = self.matches(f"known-{draw}")
        wrong = self.wrong(known, draw)
        kept = known.without(one_per_left_row(known[np.isin(known.left, wrong.left)]))
        for name, given in ("10", known[:10]), ("3 wrong", Pairs.concat(kept, wrong)):
            result = self.run(given)
            found, gold = result.matches.without(given), self.gold.without(given)
            yield name, 100 * PairMetrics(found.isin(gold).sum(), len(found), len(gold)).f1
        flagged = suspects(self.link, result.scores, given, result.model.decision.cardinality).isin(wrong)
        yield "right flags", flagged.sum()
        yield "false flags", (~flagged).sum()
        yield "at least 2 right", flagged.sum() >= 2

    def ablations(self, draw):
        valid = read_labelled(self.folder / "valid.csv", self.inputs, self.config.tables)
        for name, overrides in ABLATIONS.items():
            found = self.run(self.matches(f"known-{draw}"), overrides).matches
            yield name, 100 * PairMetrics.from_flags(valid.isin(found), valid.is_match).f1


if __name__ == "__main__":
    study, draws, *folders = sys.argv[1:]
    for folder in map(Path, folders):
        bench = Bench(folder)
        means = pd.DataFrame([dict(getattr(bench, study)(draw)) for draw in range(int(draws))]).mean()
        print(folder.name, means.round(2).to_dict(), flush=True)
