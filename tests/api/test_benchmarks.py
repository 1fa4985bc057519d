"""The downloader, the recipes and `puer benchmark`."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from tests.conftest import EXAMPLE, ROOT, read
from verl_puer.benchmarks.catalogue import BENCHMARKS, CHECKSUMS
from verl_puer.benchmarks.download import FILES, PAIR_FILES, checksum, locate
from verl_puer.benchmarks.sample import Sample
from verl_puer.errors import InputError
from verl_puer.metrics import PairMetrics


@pytest.fixture
def synthetic(tmp_path, monkeypatch):
    """The bundled example, laid out under the name of a benchmark."""
    folder = tmp_path / "sets/abt-buy"
    folder.mkdir(parents=True)
    for name, path in ("tableA", EXAMPLE.left), ("tableB", EXAMPLE.right):
        table = pd.read_csv(path, dtype=str)
        table.rename(columns={table.columns[0]: "id"}).to_csv(folder / f"{name}.csv", index=False)
    gold = pd.read_csv(EXAMPLE.gold, dtype=str).set_axis(["ltable_id", "rtable_id"], axis=1)
    gold.to_csv(folder / "matches.csv", index=False)
    for at, name in enumerate(("train", "valid", "test")):
        gold[at::3].assign(label=1).to_csv(folder / f"{name}.csv", index=False)
    monkeypatch.setenv("PUER_DATA_DIR", str(folder.parent))
    return folder


@pytest.fixture
def served(synthetic, tmp_path, monkeypatch):
    """The address of a server on loopback that serves `tmp_path`."""
    monkeypatch.delenv("PUER_DATA_DIR")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_archive_is_downloaded_once_and_checked(served, synthetic, tmp_path, caplog):
    archive = shutil.make_archive(tmp_path / "set", "zip", synthetic.parent)
    benchmark = replace(BENCHMARKS["abt-buy"], url=f"{served}/set.zip")
    folder = locate(benchmark, tmp_path / "data")
    assert all((folder / name).read_bytes() == (synthetic / name).read_bytes() for name in FILES)
    assert "not comparable" in caplog.text
    shutil.move(archive, tmp_path / "gone")
    assert locate(benchmark, tmp_path / "data") == folder


def test_tables_are_rebuilt_from_labelled_pairs(served, tmp_path):
    for number, name in enumerate(PAIR_FILES.values()):
        (tmp_path / name).write_text(f'COL title VAL "shoe", red\tCOL title VAL boot {number}\t1\n')
    folder = locate(replace(BENCHMARKS["wdc-shoes"], url=served), tmp_path / "data")
    sample = Sample.draw(folder, pairs=1, draw=0)
    assert sample.left["title"].tolist() == ['"shoe", red'] and len(sample.right) == 3
    assert sample.test.to_numpy().tolist() == [["0", "2", "1"]]


@pytest.mark.parametrize("name", ["missing.zip", "broken.zip"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(served, tmp_path, name):
    (tmp_path / "broken.zip").write_text("<html>")
    with pytest.raises(InputError, match="PUER_DATA_DIR"):
        locate(replace(BENCHMARKS["abt-buy"], url=f"{served}/{name}"), tmp_path / "data")
    assert not (tmp_path / "data/abt-buy").exists()


def test_known_pairs_are_drawn_from_the_training_matches(synthetic):
    first, again, other = (Sample.draw(synthetic, pairs=20, draw=draw).known for draw in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)
    assert len(first.merge(pd.read_csv(synthetic / "train.csv", dtype=str))) == 20


@pytest.mark.parametrize("name", CHECKSUMS)
def test_a_download_that_passes_its_checksum_gives_the_draws_of_the_docs(data, tmp_path, name):
    for file in FILES:
        (tmp_path / file).symlink_to(data / name / file)
    assert checksum({file: (tmp_path / file).read_bytes() for file in FILES}) == CHECKSUMS[name]
    assert BENCHMARKS[name].url.startswith("https://")
    assert (
        Sample.draw(tmp_path, pairs=50, draw=3).known.to_numpy().tolist()
        == read(data / name / "known-3.csv").to_numpy().tolist()
    )


def test_every_benchmark_has_a_recipe():
    named = [script.read_text().split('run.sh" ')[1].split()[0] for script in (ROOT / "recipes").glob("run_*.sh")]
    assert sorted(named) == sorted(BENCHMARKS)
    for script in (ROOT / "recipes").glob("run_*.sh"):
        assert re.search(r'--domain "[^"]+" \\\n  --instruction "[^"]+"', script.read_text())


@pytest.mark.slow
def test_without_a_gpu_a_recipe_runs_compact_and_never_replaces_an_explicit_config(synthetic, tmp_path):
    def recipe(*options):
        environment = os.environ | {"PUER_VENV": sys.prefix, "CUDA_VISIBLE_DEVICES": ""}
        command = ["bash", ROOT / "recipes/run_ab.sh", "--out", tmp_path / "run", *options]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    refused = recipe("--config", "paper")
    assert refused.returncode == 2 and "needs a GPU" in refused.stderr and not (tmp_path / "run").exists()
    printed = recipe().stdout
    assert "compact, no LLM: test pairs" in printed and "88.94" in printed


def test_easy_pairs_share_more_words_than_random_ones(synthetic):
    sample = Sample.draw(synthetic, pairs=20, draw=0)

    def shared_words(known):
        left, right = (
            table.set_index("id").loc[known[ids]].agg(" ".join, axis=1).str.lower().str.split().map(set)
            for table, ids in ((sample.left, "ltable_id"), (sample.right, "rtable_id"))
        )
        return sum(len(a & b) for a, b in zip(left, right, strict=True))

    easy = sample.with_easy_pairs(synthetic, draw=0).known
    assert len(easy) == 20 and shared_words(easy) > shared_words(sample.known)


def test_entity_f1_counts_the_pairs_within_clusters():
    found = PairMetrics.from_groups([1, 1, 1, 2, 3], list("xxyyz"))
    assert (found.correct, found.predicted, found.actual) == (1, 3, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "known", "measure", "floor"),
    [("fake-1000", "easy", "entity F1", 95), ("cora", "none", "entity F1", 84), ("abt-buy", "none", "table F1", 94)],
)
def test_easy_and_absent_known_pairs_stay_above_their_floor(puer, data, name, known, measure, floor):
    assert json.loads(puer("benchmark", name, "--known", known, "--json").out)[measure] >= floor


@pytest.mark.slow
def test_benchmark_prints_the_mean_and_spread_of_its_draws(puer, synthetic):
    runs = pd.DataFrame(map(json.loads, puer("benchmark", "abt-buy", "--draws", 2, "--json").out.splitlines()))
    assert runs["draw"].tolist() == [0, 1] and runs["table F1"].min() > 90
    table = puer("benchmark", "abt-buy", "--draws", 2).out
    assert f"{runs['table F1'].mean():.2f} ± {runs['table F1'].std(ddof=0):.2f}" in table
    assert "table F1" not in puer("benchmark", "abt-buy", "--draws", 1, "--valid", "workflow.rounds=1").out


@pytest.mark.full
@pytest.mark.parametrize(("name", "pair_f1", "table_f1"), [("amazon-google", 74, 70.5), ("abt-buy", 94.5, 93.5)])
def test_accuracy_stays_above_its_floor(puer, data, name, pair_f1, table_f1):
    means = pd.DataFrame(map(json.loads, puer("benchmark", name, "--draws", 2, "--json").out.splitlines()))
    assert means["pair F1"].mean() >= pair_f1 and means["table F1"].mean() >= table_f1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pair_f1", "table_f1"), [("amazon-google", 75.5, 72), ("abt-buy", 95, 94), ("walmart-amazon", 86.5, 85)]
)
def test_the_first_draw_stays_above_its_floor(puer, data, name, pair_f1, table_f1):
    figures = json.loads(puer("benchmark", name, "--draws", 1, "--json").out)
    assert figures["pair F1"] >= pair_f1 and figures["table F1"] >= table_f1
