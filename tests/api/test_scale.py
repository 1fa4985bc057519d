"""Large and degenerate tables, and work that is spread out."""

import logging
import operator
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, ROOT, match, pairs, read
from tests.isolation import isolated
from tests.synthetic import duplicates, make
from verl_puer import progress
from verl_puer.api.fit import prepare
from verl_puer.api.roles import build_roles
from verl_puer.config.core import TablesConfig
from verl_puer.config.load import load_config
from verl_puer.data.pairs import Scored
from verl_puer.errors import ConfigError, InputError
from verl_puer.parallel.workers import Workers
from verl_puer.readers import memory
from verl_puer.readers.load import load_inputs
from verl_puer.store.stages import Stages
from verl_puer.training.fitting import count_stages
from verl_puer.training.pointers import needed_similarity
from verl_puer.training.scope import Scope
from verl_puer.training.steps import Steps


@pytest.mark.slow
def test_a_large_table_is_trained_on_through_a_sample_and_matched_whole(tmp_path):
    task = make("companies", 1200)
    run = match(tmp_path, task.left, task.right, task.known, ["blocker.sample_rows=250"])
    stages = {stage["name"]: run.folder / stage["folder"] for stage in run.summary["stages"]}
    trained = pd.read_parquet(stages["round3-retrieve"] / "pairs.parquet")
    assert (trained.groupby("left").size() >= 20).sum() <= 300 < len(task.left) == len(set(run.result.scores.left))
    assert run.evaluate(gold=task.gold).f1 > 0.95 and len(stages) == 2 + count_stages(run.inputs.task, run.config)


@pytest.mark.slow
def test_the_larger_a_tables_entities_the_fewer_are_drawn_for_training(tmp_path):
    def drawn(task, *overrides):
        config = load_config("compact", ["blocker.sample_rows=6000", *overrides])
        inputs, stages = prepare(task, None, None, config), Stages(tmp_path / str(next(folders)))
        return len(Steps(inputs.task, build_roles(config), config, stages, Scope(None, True), "").sample)

    people, folders, every_row = make("people", 9000).left, count(), "workflow.max_confirmed=1000000"
    repeated = people[:900].loc[people.index[:900].repeat(8)].assign(ref=range(7200))
    repeated["street"] += [f" {letter}" for letter in "abcdefgh"] * 900
    assert drawn(repeated) < 0.7 * drawn(repeated, every_row)
    assert drawn(people) == drawn(people, every_row)


class Gathering(Workers):
    def pack(self, store, pairs):
        return store.gather(pairs)


@pytest.mark.parametrize("role", ["blocker", "matcher"])
def test_no_number_depends_on_how_the_work_is_cut(example_run, role):
    result, whole = example_run.result, getattr(build_roles(example_run.config), role)
    asked = result.model.trained.folders[role], example_run.inputs.task.store, result.scores.sample(200, seed=0)
    assert np.array_equal(whole.predict(*asked), replace(whole, workers=Gathering(chunk_size=23)).predict(*asked))


@pytest.mark.slow
def test_any_number_of_cores_writes_the_same_files(tmp_path):
    task = duplicates(1500)
    for cores in 1, 3:
        settings = [f"cores={cores}", "blocker.sample_rows=1000"]
        verl_puer.dedupe(task.left, known=task.known, out=tmp_path / str(cores), overrides=settings)
    assert (
        verl_puer.load(tmp_path / "1")
        .result.scores.to_frame()
        .equals(verl_puer.load(tmp_path / "3").result.scores.to_frame())
    )
    for name in "matches.csv", "golden.csv", "matches.xlsx", "joined.parquet":
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()


def test_a_long_job_says_how_far_it_has_come(monkeypatch, caplog):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count(step=6).__next__))
    with caplog.at_level(logging.INFO, "verl_puer"):
        assert Workers(1000, cores=2).map(operator.add, 1, lambda part: part.start, 5000, "rows") == [
            1,
            1001,
            2001,
            3001,
            4001,
        ]
    assert caplog.messages == ["  2,000 of 5,000 rows, 0:00:18 left", "  4,000 of 5,000 rows, 0:00:06 left"]


def test_tables_that_would_not_fit_in_memory_are_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 2e8)
    with pytest.raises(InputError, match=r"need about 0\.\d GB of memory, and this machine has 0\.2 GB"):
        match(tmp_path / "run")
    with pytest.raises(InputError, match="GB of memory"):
        verl_puer.resolve([EXAMPLE.left, EXAMPLE.right], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert load_inputs(EXAMPLE.left, EXAMPLE.right, None, TablesConfig(check_memory=False)).tables


def test_only_a_sample_with_many_matches_sets_a_floor_on_the_similarity():
    def floor(matches):
        similarity = np.r_[np.linspace(0, 0.5, 5000), np.linspace(0.4, 1, matches)]
        rows, logits = np.arange(len(similarity)), np.r_[np.full(5000, -12.0), np.full(matches, 6.0)]
        return needed_similarity(Scored(rows, rows, similarity, np.ones(len(rows)), rows < 0, logits))

    assert floor(100) == -np.inf and floor(2000) == pytest.approx(0.4, abs=0.002)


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
