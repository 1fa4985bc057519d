"""Measures what reviewed pairs gain, with answers taken from the gold list.

usage: python benchmarks/review.py DRAWS ANSWERS SET_FOLDER ...

Each draw refits twice: on the pairs that `puer review` asks about, and on random ones from the top three candidates.
Reviewed pairs are left out of the scores, both before and after.
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

import verl_puer
from verl_puer.metrics import PairMetrics
from verl_puer.report.listing import with_ids
from verl_puer.workbench.views import BATCH


def pairs(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


def f1(found, gold):
    return 100 * PairMetrics(len(found & gold), len(found), len(gold)).f1


def gains(folder, draw, answers, out):
    gold, known, valid = (
        pd.read_csv(folder / f"{name}.csv", dtype=str) for name in ("matches", f"known-{draw}", "valid")
    )
    run = verl_puer.match(folder / "tableA.csv", folder / "tableB.csv", known=known, out=out / "run")
    top = run.result.scores[run.result.scores.rank <= 3]
    random = with_ids(run.link, top.without(run.inputs.task.given).sample(answers, draw))
    for name, batches in ("review", answers // BATCH), ("random", 1):
        copy, truth, asked = replace(run, folder=shutil.copytree(run.folder, out / name)), pairs(gold), set()
        for _ in range(batches):
            for pair in pairs(copy.questions(BATCH) if name == "review" else random):
                # A gold list may contradict itself through a chain, and such an answer is refused.
                with suppress(verl_puer.PuerError):
                    copy.answer(*pair, "yes" if pair in truth else "no")
                asked.add(pair)
        left_out = asked | pairs(known)
        results = [pairs(one.matches) - left_out for one in (run, copy.refit())]
        before, after = (f1(found, truth - left_out) for found in results)
        yield from {f"{name} before": before, f"{name} gain": after - before}.items()
        before, after = (f1(found & pairs(valid), pairs(valid.query("label == '1'")) - left_out) for found in results)
        yield f"{name} gain on valid.csv", after - before


if __name__ == "__main__":
    draws, answers = map(int, sys.argv[1:3])
    for folder in map(Path, sys.argv[3:]):
        rows = []
        for draw in range(draws):
            with tempfile.TemporaryDirectory() as out:
                rows.append(dict(gains(folder, draw, answers, Path(out))))
        print(folder.name, pd.DataFrame(rows).agg(["mean", "min", "max"]).round(2).T, sep="\n", flush=True)
