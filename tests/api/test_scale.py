"""Large and degenerate tables, and work that is spread out."""

import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, ROOT, match, pairs, read
from tests.isolation import isolated
from tests.synthetic import duplicates, make
from verl_puer.api.roles import build_roles
from verl_puer.errors import ConfigError
from verl_puer.parallel.workers import Workers
from verl_puer.training.fitting import count_stages


@pytest.mark.slow
def test_a_large_table_is_trained_on_through_a_sample_and_matched_whole(tmp_path):
    task = make("companies", 1200)
    run = match(tmp_path, task.left, task.right, task.known, ["blocker.sample_rows=250"])
    stages = {stage["name"]: run.folder / stage["folder"] for stage in run.summary["stages"]}
    trained = pd.read_parquet(stages["round3-retrieve"] / "pairs.parquet")
    assert (trained.groupby("left").size() >= 20).sum() <= 300 < len(task.left) == len(set(run.result.scores.left))
    assert run.evaluate(gold=task.gold).f1 > 0.95 and len(stages) == 2 + count_stages(run.inputs.task, run.config)


class Gathering(Workers):
    def pack(self, store, pairs):
        return store.gather(pairs)


@pytest.mark.parametrize("role", ["blocker", "matcher"])
def test_no_number_depends_on_how_the_work_is_cut(example_run, role):
    result, whole = example_run.result, getattr(build_roles(example_run.config), role)
    asked = result.model.trained.folders[role], example_run.inputs.task.store, result.scores.sample(200, seed=0)
    assert np.array_equal(whole.predict(*asked), replace(whole, workers=Gathering(chunk_size=23)).predict(*asked))


def test_a_cluster_that_is_not_there_is_named(tmp_path):
    with socket.socket() as unheard, pytest.raises(ConfigError, match="Cannot reach Ray"):
        unheard.bind(("127.0.0.1", 0))
        match(tmp_path / "run", overrides=[f"ray.address=127.0.0.1:{unheard.getsockname()[1]}"])
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_two_ray_nodes_give_the_same_scores_although_one_is_killed(tmp_path, example_run):
    arguments = [
        "match",
        EXAMPLE.left,
        EXAMPLE.right,
        "--known",
        EXAMPLE.known,
        "--out",
        tmp_path,
        "ray.chunk_size=130",
    ]
    command = isolated([sys.executable, "-m", "tests.api.ray_nodes", *arguments])
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Killed a node" in done.stdout and "similarity" in done.stdout
    assert verl_puer.load(tmp_path).result.scores.to_frame().equals(example_run.result.scores.to_frame())
    assert (tmp_path / "matches.csv").read_bytes() == (example_run.folder / "matches.csv").read_bytes()


@pytest.mark.slow
def test_a_huge_cell_is_compared_by_its_ends_and_kept_whole(tmp_path, example_run):
    left = read(EXAMPLE.left)
    left.loc[len(left)] = ["huge", " ".join(f"x{number}" for number in range(140_000)), "", "9" * 10**6]
    run = match(tmp_path, left)
    assert len(pairs(run.matches) ^ pairs(example_run.matches)) < 5
    assert read(tmp_path / "unmatched_left.csv").iloc[-1].tolist() == left.iloc[-1].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("copies", [3000, pytest.param(100_000, marks=pytest.mark.full)])
def test_identical_rows_give_no_more_than_k_candidates_each(tmp_path, copies):
    left, right = (
        pd.concat(
            [table, pd.DataFrame([[f"copy{n}", "no name", "none", "0"] for n in range(copies)], columns=table.columns)]
        )
        for table in (read(EXAMPLE.left), read(EXAMPLE.right))
    )
    run = match(tmp_path, left, right)
    assert run.summary["counts"]["candidates"] <= 23 * len(left)
    assert len(pairs(run.matches) & pairs(read(EXAMPLE.gold))) > 0.95 * len(read(EXAMPLE.gold))


@pytest.mark.slow
@pytest.mark.parametrize("copies", [3000, pytest.param(100_000, marks=pytest.mark.full)])
def test_identical_rows_of_one_table_form_one_cluster(tmp_path, copies):
    task = duplicates(200)
    same = pd.DataFrame({"id": [f"copy{n}" for n in range(copies)], "first": "Test", "last": "User"})
    run = verl_puer.dedupe(pd.concat([task.left, same]), known=task.known, out=tmp_path)
    clusters = read(tmp_path / "clusters.csv")
    assert clusters["cluster_id"].value_counts().max() == copies and len(run.matches) < 23 * len(clusters)
    assert len(set(map(frozenset, pairs(run.matches))) & set(map(frozenset, pairs(task.gold)))) > 0.85 * len(task.gold)
