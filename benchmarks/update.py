"""Keeps a master list for some months, and compares it with a fresh run on the last month's table.

usage: python benchmarks/update.py ENTITY_SET_FOLDER MONTHS

Each month adds 5% new rows, edits a cell in 1% and deletes 0.5%. The last month reaches the set's last row.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import verl_puer

ADDED, EDITED, DELETED = 0.05, 0.01, 0.005


def read(file):
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def puer(*arguments):
    """Run a command, and return its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "verl_puer", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def next_month(table, new, rng):
    table = table.drop(table.sample(frac=DELETED, random_state=rng).index)
    for row in table.sample(frac=EDITED, random_state=rng).index:
        column = rng.choice(table.columns.drop("id"))
        at = rng.integers(len(table.loc[row, column]) + 1)
        table.loc[row, column] = table.loc[row, column][:at] + "e" + table.loc[row, column][at + 1 :]
    return pd.concat([table, new])


def main(folder, months, work):
    rows, entities, rng = read(folder / "table.csv"), read(folder / "entities.csv"), np.random.default_rng(0)
    ends = [round(len(rows) / (1 + ADDED) ** left) for left in range(months, -1, -1)]
    table, file, master = rows[: ends[0]], work / "table.csv", work / "master"

    def f1(run):
        return 100 * verl_puer.load(run).evaluate(entities=entities[entities["id"].isin(table["id"])]).f1

    table.to_csv(file, index=False)
    print(f"First run: {len(table):,} rows, {puer('dedupe', file, '--out', master):.0f} CPU s, F1 {f1(master):.1f}")
    for month in range(1, months + 1):
        table, before = next_month(table, rows[ends[month - 1] : ends[month]], rng), read(master / "clusters.csv")
        table.to_csv(file, index=False)
        seconds = puer("update", master, file)
        both = before.merge(read(master / "clusters.csv"), on="id")
        kept = (both["cluster_id_x"] == both["cluster_id_y"]).mean()
        print(f"Month {month}: {len(table):,} rows, {seconds:.0f} CPU s, F1 {f1(master):.1f}, {kept:.2%} keep their id")
    print(f"Fresh run: {puer('dedupe', file, '--out', work / 'fresh'):.0f} CPU s, F1 {f1(work / 'fresh'):.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Path(sys.argv[1]), int(sys.argv[2]), Path(work))
