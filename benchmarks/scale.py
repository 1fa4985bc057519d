"""Runs `puer` on generated tables of growing size, and prints its time, memory and F1.

usage: python benchmarks/scale.py offers|people FOLDER ROWS ... [key=value ...]

`offers` matches two tables of that many rows, and `people` deduplicates one.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import generate
import people
from timing import PUER, cost_of


def measure(kind, tables, out, settings):
    if kind == "offers":
        job, truth = ["match", tables / "left.csv", tables / "right.csv"], ["--gold", tables / "gold.csv"]
    else:
        job, truth = ["dedupe", tables / "table.csv"], ["--entities", tables / "entities.csv"]
    cost = cost_of(*PUER, *job, "--known", tables / "known.csv", "--out", out, *settings, output=sys.stderr)
    return f"{cost}, {subprocess.check_output([*PUER, 'evaluate', out, *truth, '--json'], text=True).strip()}"


if __name__ == "__main__":
    kind, folder, *arguments = sys.argv[1:]
    settings = [word for word in arguments if "=" in word]
    for rows in (int(word) for word in arguments if "=" not in word):
        if not (tables := Path(folder, f"{kind}-{rows}")).exists():
            {"offers": generate, "people": people}[kind].generate(rows, tables)
        with tempfile.TemporaryDirectory(dir=folder) as out:
            print(f"{rows:,} rows:", measure(kind, tables, out, settings), flush=True)
