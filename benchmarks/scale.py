"""Runs `puer match` on generated tables of growing size, and prints its time, memory and F1.

usage: python benchmarks/scale.py FOLDER ROWS ... [key=value ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generate import generate

PUER = [sys.executable, "-m", "verl_puer"]


def measure(tables, out, settings):
    command = [*PUER, "match", tables / "left.csv", tables / "right.csv", "--known", tables / "known.csv", "--out", out]
    started, child = time.monotonic(), subprocess.Popen([*command, *settings], stdout=sys.stderr)
    _, status, used = os.wait4(child.pid, 0)
    seconds = time.monotonic() - started
    if status:
        sys.exit("The run failed.")
    scores = subprocess.check_output([*PUER, "evaluate", out, "--gold", tables / "gold.csv", "--json"], text=True)
    return (
        f"{seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} CPU s, {used.ru_maxrss / 1e6:.1f} GB, {scores.strip()}"
    )


if __name__ == "__main__":
    folder, arguments = Path(sys.argv[1]), sys.argv[2:]
    for rows in (int(word) for word in arguments if "=" not in word):
        if not (folder / str(rows)).exists():
            generate(rows, folder / str(rows))
        out = tempfile.mkdtemp(prefix=f"run-{rows}-", dir=folder)
        print(
            f"{rows:,} rows:", measure(folder / str(rows), out, [word for word in arguments if "=" in word]), flush=True
        )
