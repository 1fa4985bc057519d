"""Writes the archives of this folder. Run it in a checkout of the release whose format they are to keep.

usage: PYTHONPATH=RELEASE python write.py OUT
"""

import shutil
import sys
import tempfile
from pathlib import Path

import verl_puer
from tests.synthetic import duplicates, make

SETTINGS = ["workflow.rounds=2"]
ANSWERS = 6


def reviewed_match(out):
    """Its last answers are newer than its result."""
    task = make("people", 120)
    run = verl_puer.match(task.left, task.right, known=task.known, out=out, overrides=SETTINGS)
    gold = set(map(tuple, task.gold.to_numpy().tolist()))
    for refit in (True, False):
        for left, right in run.questions(ANSWERS).iloc[:, :2].to_numpy().tolist():
            run.answer(left, right, "yes" if (left, right) in gold else "no")
        run = run.refit() if refit else run


def dedupe(out):
    task = duplicates(80)
    verl_puer.dedupe(task.left, known=task.known, out=out, overrides=SETTINGS)


def cascade(out):
    task = make("people", 120)
    verl_puer.match(task.left, task.right, known=task.known, out=out, overrides=[*SETTINGS, "cascade.enabled=true"])


if __name__ == "__main__":
    for write in (reviewed_match, dedupe, cascade):
        with tempfile.TemporaryDirectory() as folder:
            write(folder)
            shutil.make_archive(str(Path(sys.argv[1], write.__name__)), "xztar", folder)
