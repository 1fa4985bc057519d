"""Times every feature, through the command line and through Python, on generated tables of each given size.

usage: python benchmarks/speed.py SEED ROWS ...

A command's seconds include its imports. Python's are those of the call alone, in a process that has made a run before.
"""

import logging
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import generate
import pandas as pd
import people
from timing import PUER, cost_of

import verl_puer
from verl_puer.data.csv_files import to_csv
from verl_puer.readers.load import read_table
from verl_puer.report.catalogue import Catalogue
from verl_puer.report.listing import matches_of
from verl_puer.report.page import render_report
from verl_puer.report.workbook import render_workbook

ANSWERS, ASKED = 25, 1000
WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "csv.gz": partial(pd.DataFrame.to_csv, index=False),
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "json": partial(pd.DataFrame.to_json, orient="records"),
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
}


def read(file):
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def command(*arguments):
    return cost_of(*PUER, *arguments).seconds


def jobs(folder):
    """Yield each job's name and its two times. The runs stay in `folder`, one by the command and one by Python."""
    offers, table = [folder / "offers" / name for name in ("left.csv", "right.csv")], folder / "people/table.csv"
    sources = [folder / f"source{at}.csv" for at in range(3)]
    for at, file in enumerate(sources):
        read(table)[at::3].to_csv(file, index=False)
    for job, files, given, known in (
        ("match", offers, offers, folder / "offers/known.csv"),
        ("dedupe", [table], [table], folder / "people/known.csv"),
        ("resolve", sources, [sources], None),
    ):
        by_command = command(job, *files, *(["--known", known] if known else []), "--out", folder / f"{job}-command")
        yield job, by_command, seconds(getattr(verl_puer, job), *given, known=known, out=folder / job)


def uses(folder):
    """The same for what is done with the runs of `match`."""
    own, run = folder / "match-command", verl_puer.load(folder / "match")
    left, right, gold = (read(folder / f"offers/{name}.csv") for name in ("left", "right", "gold"))
    new = left[:ASKED].assign(id=lambda rows: rows["id"] + "n", title=lambda rows: rows["title"] + " new")
    pairs = pd.concat([gold[:ASKED:2], gold[1:ASKED:2].assign(right_id=gold["right_id"][:ASKED:2].to_numpy())])
    grown = pd.concat([left, new[: len(left) // 20]])
    for name, rows in ("new", new), ("pairs", pairs), ("grown", grown):
        rows.to_csv(folder / f"{name}.csv", index=False)
    by_command = command("predict", own, "--left", folder / "new.csv", "--out", folder / "predicted.csv")
    yield f"predict, {ASKED:,} rows", by_command, seconds(run.predict, new)
    by_command = command("score", own, "--pairs", folder / "pairs.csv", "--out", folder / "scored.csv")
    yield f"score, {ASKED:,} pairs", by_command, seconds(run.score, pairs)
    yield "explain", command("explain", own, *gold.iloc[0]), seconds(run.explain, *gold.iloc[0])
    yield "rules", command("rules", own), seconds(run.rules)

    true = set(gold.itertuples(index=False, name=None))
    for pair in run.questions(ANSWERS).iloc[:, :2].itertuples(index=False, name=None):
        run.answer(*pair, "yes" if pair in true else "no")
    shutil.copy(run.folder / "answers.jsonl", own)
    yield f"refit, {ANSWERS} answers", command("review", own, "--refit"), seconds(run.refit)
    by_command = command("update", own, folder / "grown.csv", folder / "offers/right.csv")
    yield "update, 5% more left rows", by_command, seconds(verl_puer.load(run.folder).update, grown, right)


def readers(folder):
    table = read(folder / "people/table.csv")
    for ending, write in WRITERS.items():
        write(table, file := folder / f"table.{ending}")
        yield f"read .{ending}", None, seconds(read_table, file, "table")
    yield "read a DataFrame", None, seconds(read_table, table, "table")


def outputs(folder):
    run = verl_puer.load(folder / "dedupe")
    (matches, pairs), cells = matches_of(run.inputs, run.result), run.inputs.sides[0].cells
    yield "write matches.csv", None, seconds(lambda: to_csv(run.matches))
    yield "write clusters.csv", None, seconds(lambda: to_csv(run.clusters))
    yield "write golden.csv", None, seconds(lambda: to_csv(run.golden))
    yield "write joined.parquet", None, seconds(lambda: run.joined.to_parquet())
    yield "write matches.xlsx", None, seconds(render_workbook, matches, pairs, [cells], [cells])
    catalogue = Catalogue(run.inputs, run.result, run.entities.ids, run.golden)
    yield "write report.html", None, seconds(render_report, run.summary, catalogue)


def measure(rows, seed):
    with tempfile.TemporaryDirectory() as name:
        generate.generate(rows, Path(name, "offers"), seed)
        people.generate(rows, Path(name, "people"), seed)
        times = [one for part in (jobs, uses, readers, outputs) for one in part(Path(name))]
    return pd.DataFrame(times, columns=["", "command", "Python"]).set_index("").astype(float)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seed, *sizes = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as warm_up:
        people.generate(1000, Path(warm_up), seed + 1)
        verl_puer.dedupe(Path(warm_up, "table.csv"), out=Path(warm_up, "run"))
    print(pd.concat({f"{rows:,} rows": measure(rows, seed) for rows in sizes}, axis=1).round(2).to_string(na_rep=""))
