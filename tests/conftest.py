import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from scipy.special import logit

import verl_puer
from verl_puer.cli import main
from verl_puer.data.pairs import Candidates, Pairs, Scores
from verl_puer.data.table import Table

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
EXAMPLE = SimpleNamespace(
    **{name: ROOT / f"examples/products/{name}.csv" for name in ("left", "right", "known", "gold")}
)
HOSTILE = [
    "<script>document.title = 'hacked'</script>",
    "</script><img src=x onerror=\"document.title = 'hacked'\">",
    "=1+1",
    "<r><t>broken</r>",
    "\x1b[2J{{ 7 * 7 }}",
]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def pairs(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


def table(name="table", **columns):
    """A table of these columns, whose ids are its row numbers."""
    size = len(next(iter(columns.values())))
    return Table.of(name, list(map(str, range(size))), {column: list(cells) for column, cells in columns.items()})


def rows(listed):
    """The Pairs of a list of (left row, right row)."""
    return Pairs.at([left for left, _ in listed], [right for _, right in listed])


def ids(link, chosen):
    return {(link.left.ids[left], link.right.ids[right]) for left, right in chosen.tuples()}


def scores(listed):
    """The Scores of a dictionary from (left row, right row) to a probability."""
    probability = np.array(list(listed.values()), float)
    candidates = Candidates.unranked(rows(list(listed)), probability)
    return Scores(
        *Candidates.columns(candidates).values(), *[logit(probability)] * 2, *[probability] * 3, probability * np.nan
    )


def match(out, left=EXAMPLE.left, right=EXAMPLE.right, known=EXAMPLE.known, overrides=()):
    return verl_puer.match(left, right, known=known, out=out, overrides=overrides)


@pytest.fixture(scope="session", autouse=True)
def own_receipts(tmp_path_factory):
    """Keep what the commands record out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def example_run(tmp_path_factory):
    """A finished run on the bundled example. Tests must not change its folder."""
    return verl_puer.match(EXAMPLE.left, EXAMPLE.right, known=EXAMPLE.known, out=tmp_path_factory.mktemp("example"))


@pytest.fixture
def run_copy(example_run, tmp_path):
    """The same run, moved to a folder that a test may change."""
    return verl_puer.load(shutil.copytree(example_run.folder, tmp_path / "moved"))


@pytest.fixture(scope="session")
def hostile_run(tmp_path_factory):
    """A run whose cells, ids and column names would do harm if they were taken for anything but text."""
    left, right, known = (read(path) for path in (EXAMPLE.left, EXAMPLE.right, EXAMPLE.known))
    for table, side in (left, 0), (right, 1):
        table["<i>note</i>"] = [HOSTILE[row % len(HOSTILE)] for row in range(len(table))]
        table.iloc[:, 0] = "=" + table.iloc[:, 0] + "<b>"
        known.iloc[:, side] = "=" + known.iloc[:, side] + "<b>"
    # Two rows with nothing in common, which the Blocker must miss.
    left.loc[len(left)] = ["odd", "Чайник 茶壶", "", "", ""]
    right.loc[len(right)] = ["odder", *(["إبريق"] + [""] * (right.shape[1] - 2))]
    known.loc[len(known)] = ["odd", "odder"]
    return match(tmp_path_factory.mktemp("hostile"), left, right, known, ["workflow.rounds=1"])


@pytest.fixture(scope="session")
def data():
    """The folder of the public benchmarks."""
    folder = Path(os.environ.get("PUER_DATA_DIR", "no-data")).absolute()
    if not (folder / "amazon-google").is_dir():
        # In CI, a skip would let the accuracy floors pass unseen.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the benchmarks in PUER_DATA_DIR")
    return folder


@pytest.fixture
def puer(monkeypatch, capsys):
    """Run the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["puer", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return SimpleNamespace(status=stop.value.code, **capsys.readouterr()._asdict())

    return run
