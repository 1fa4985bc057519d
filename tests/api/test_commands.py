"""The command line."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.conftest import EXAMPLE

MATCH = ["match", EXAMPLE.left, EXAMPLE.right, "--known", EXAMPLE.known]
LIGHT = """
import sys
def offline(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), event
sys.addaudithook(offline)
from verl_puer.cli import main
try:
    main()
finally:
    assert not {"torch", "verl", "ray", "faiss", "transformers"} & set(sys.modules)
"""


@pytest.mark.slow
def test_another_process_gives_identical_output_with_no_heavy_package_and_no_connection(tmp_path, example_run):
    environment = os.environ | {"PYTHONHASHSEED": "123", "OMP_NUM_THREADS": "3", "OPENAI_API_KEY": "secret"}
    command = [sys.executable, "-c", LIGHT, *MATCH, "--out", tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"Found {len(example_run.matches)} matches: 50 known" in done.stdout
    for name in ("matches.csv", "clusters.csv", "unmatched_left.csv", "matches.xlsx", "report.html"):
        assert (tmp_path / name).read_bytes() == (example_run.folder / name).read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: None, "No such file"),
        (lambda text: text.partition("\n")[0], "is empty"),
        (lambda text: text + text.splitlines()[1], "is repeated"),
        (lambda text: "\n".join(text.splitlines()[:100]), "is not in the left table"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(puer, tmp_path, change, message):
    if text := change(EXAMPLE.left.read_text()):
        (tmp_path / "left.csv").write_text(text)
    done = puer("match", tmp_path / "left.csv", *MATCH[2:], "--out", tmp_path / "run")
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_score_writes_each_pair_and_never_overwrites_other_files(puer, tmp_path, example_run):
    out = tmp_path / "scores.csv"
    assert puer("score", example_run.folder, "--pairs", EXAMPLE.gold, "--out", out).status == 0
    scores = pd.read_csv(out, dtype=str)
    assert list(scores.columns) == ["left_id", "right_id", "probability", "match"]
    assert scores.iloc[:, :2].to_numpy().tolist() == pd.read_csv(EXAMPLE.gold, dtype=str).to_numpy().tolist()
    assert (scores["match"] == "1").mean() > 0.95
    out.write_text("my notes")
    assert puer("score", example_run.folder, "--pairs", EXAMPLE.gold, "--out", out).status == 2
    assert out.read_text() == "my notes"


def test_evaluate_counts_labelled_pairs_and_a_repeated_gold_pair_once(puer, tmp_path, example_run):
    found = example_run.matches.iloc[:4, :2].assign(label=[1, 1, 1, 0])
    missed = pd.DataFrame([[found.iloc[0, 0], found.iloc[1, 1], 1]] * 3, columns=found.columns)
    pd.concat([found, missed]).to_csv(tmp_path / "pairs.csv", index=False)
    printed = puer("evaluate", example_run.folder, "--pairs", tmp_path / "pairs.csv", "--json").out
    assert json.loads(printed) == {"precision": 75, "recall": 50, "f1": 60}
    assert example_run.evaluate(gold=pd.concat([example_run.matches.iloc[:, :2]] * 2)).f1 == 1
    assert "PC" in puer("evaluate", example_run.folder, "--gold", EXAMPLE.gold).out
    assert puer("evaluate", example_run.folder).status == 2


def test_predict_writes_matches_and_never_replaces_a_runs_own(puer, tmp_path, run_copy):
    own, out = run_copy.folder / "matches.csv", tmp_path / "new.csv"
    assert puer("predict", run_copy.folder, "--left", EXAMPLE.left, "--out", out).status == 0
    assert out.read_bytes() == own.read_bytes()
    assert puer("predict", run_copy.folder, "--left", EXAMPLE.left, "--out", own).status == 2
    assert "Give the new rows" in puer("predict", run_copy.folder, "--out", out).err


def test_predict_replaces_only_its_own_unchanged_file(puer, tmp_path, example_run):
    def predict(out, *options):
        return puer("predict", example_run.folder, "--left", tmp_path / "new.csv", "--out", out, *options).status

    (tmp_path / "new.csv").write_text("\n".join(EXAMPLE.left.read_text().splitlines()[:9]))
    own, copy = tmp_path / "own.csv", tmp_path / "copy.csv"
    assert [predict(own), predict(own)] == [0, 0]
    written = own.read_bytes()
    copy.write_bytes(written)
    own.write_bytes(written + b"00002,S1,1,checked\n")
    assert [predict(copy), predict(own), predict(tmp_path, "--force")] == [2, 2, 2]
    assert own.read_bytes().endswith(b"checked\n")
    assert predict(own, "--force") == 0 and own.read_bytes() == written
    assert puer("score", example_run.folder, "--pairs", EXAMPLE.gold, "--out", own).status == 2


def test_help_loads_no_numerical_package():
    script = LIGHT.replace('"torch", "verl"', '"numpy", "pandas"')
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "dedupe" in done.stdout
