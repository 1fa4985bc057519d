import random
import subprocess
import sys
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, ROOT, pairs, read, table
from verl_puer.api.blocking import block
from verl_puer.blocker import dense, fused, sparse
from verl_puer.blocker.contrastive import info_nce
from verl_puer.config.blocker import BlockerConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Candidates, Pairs
from verl_puer.errors import ConfigError
from verl_puer.features.store import FeatureStore
from verl_puer.metrics import blocking_quality


def test_pc_pq_and_rr_are_counted_at_each_k():
    candidates = Candidates(
        *Pairs.at([0, 0, 1, 1], [0, 1, 0, 1]).ends, np.zeros(4), np.array([1, 2, 1, 2]), np.zeros(4)
    )
    link, matches = Link(table("a", word="ab"), table("b", word="abcde")), Pairs.at([0, 1, 1], [0, 1, 4])
    quality = blocking_quality(link, candidates, matches, BlockerConfig(neighbors=2))
    assert quality.to_numpy() == pytest.approx(np.array([[1, 1 / 3, 1 / 2, 0.8], [2, 2 / 3, 1 / 2, 0.6]]))


@pytest.mark.slow
def test_the_script_retrieves_and_measures(tmp_path):
    options = ["--known", EXAMPLE.known, "--gold", EXAMPLE.gold, "--out", tmp_path, "blocker.neighbors=10"]
    command = [sys.executable, ROOT / "blocker/block.py", EXAMPLE.left, EXAMPLE.right, *options]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    candidates, gold = pd.read_csv(tmp_path / "candidates.csv", dtype=str), pd.read_csv(EXAMPLE.gold, dtype=str)
    top = {(left, right) for left, right, rank, _ in candidates.to_numpy() if int(rank) <= 10}
    recall = 100 * np.mean([tuple(pair) in top for pair in gold.to_numpy()])
    assert recall > 99
    assert ["10", f"{recall:.2f}"] in [line.split()[:2] for line in printed.splitlines()]


def offers(per_product):
    """Two tables in which each of 12 products has many offers."""
    generator = random.Random(0)
    names = ["".join(generator.choices("abcdefghijklmnop", k=9)) for _ in range(12)]
    rows = [(f"{product}-{n}", name) for product, name in enumerate(names) for n in range(per_product)]
    left, right = (
        pd.DataFrame([(id_, f"{name} {generator.randrange(10**4)}") for id_, name in rows], columns=["id", "title"])
        for _ in range(2)
    )
    gold = pd.DataFrame([(a, b) for a, one in rows for b, other in rows if one == other])
    return left, right, gold


@pytest.mark.parametrize(("per_product", "k"), [(2, 6), (16, 24)])
def test_k_grows_only_where_lists_saturate(tmp_path, per_product, k):
    left, right, gold = offers(per_product)
    known = gold.sample(30, random_state=0)
    _, quality = block(left, right, known=known, gold=gold, out=tmp_path, overrides=["blocker.neighbors=6"])
    assert (quality["K"].max(), quality["PC"].max()) == (k, 1)


def test_the_blocker_learns_which_column_tells_rivals_apart(tmp_path):
    papers = [(f"{n}-{year}", f"{chr(97 + n) * 5} study", year) for n in range(25) for year in (2001, 2002, 2003)]
    frame, gold = pd.DataFrame(papers, columns=["id", "title", "year"]), pd.DataFrame([[p[0]] * 2 for p in papers])
    # A shared remark makes the wrong year's paper the more alike.
    left, right = (frame.assign(remark=[f"remark{(n + shift) % 3}xyz" for n in range(75)]) for shift in (0, 1))
    _, quality = block(left, right, known=gold.head(30), gold=gold, out=tmp_path)
    assert quality["PC"][0] == 1


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(fused, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="'dense' extra"):
        fused.FusedBlocker(BlockerConfig(encoder="any")).check()


def test_an_anchors_other_matches_are_masked_among_its_negatives():
    import torch

    anchor, others = torch.tensor([[1.0, 0]]), torch.tensor([[1.0, 0], [1, 0], [0, 1]])
    assert info_nce(anchor, others, torch.tensor([[True, False, False]]), 0.02) == pytest.approx(np.log(2))
    assert info_nce(anchor, others, torch.tensor([[True, True, False]]), 0.02) == pytest.approx(0)


def test_faiss_finds_the_nearest_even_among_fewer_than_k():
    queries, records = np.random.default_rng(0).random((2, 4, 8), np.float32)
    _, found = dense.nearest(queries, records, 20)
    assert found.reshape(4, 4).tolist() == np.argsort(-queries @ records.T).tolist()


@pytest.mark.slow
def test_thorough_fine_tunes_its_encoder_and_scores_unblocked_pairs(tmp_path):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    overrides = ["workflow.rounds=1", "blocker.epochs=1", "blocker.self_supervised=32"]
    run = verl_puer.match(
        EXAMPLE.left, EXAMPLE.right, known=EXAMPLE.known, out=tmp_path, config="thorough", overrides=overrides
    )
    assert run.evaluate(gold=EXAMPLE.gold).f1 > 0.95
    tuned = load_file(run.result.model.trained.folders["blocker"] / "encoder/model.safetensors")
    start = load_file(hf_hub_download(run.config.blocker.encoder, "model.safetensors"))
    name = "encoder.layer.0.output.dense.weight"
    assert 0 < np.abs(tuned[name] - start[name]).max() < 1e-3
    everyone = pd.DataFrame({"left": run.link.left.ids[0], "right": run.link.right.ids})
    assert run.score(everyone)["match"].sum() == (run.matches["left_id"] == run.link.left.ids[0]).sum()
    left_id, right_id = run.matches.iloc[-60, :2]
    edited = read(EXAMPLE.left).query("id == @left_id").assign(title=lambda rows: rows["title"] + " new")
    assert (left_id, right_id) in pairs(run.predict(edited))


def test_the_approximate_index_finds_what_the_exact_one_does(monkeypatch):
    rng = np.random.default_rng(0)
    records = (rng.normal(size=(100, 32)).repeat(40, axis=0) + rng.normal(size=(4000, 32)) / 2).astype(np.float32)
    records /= np.linalg.norm(records, axis=1, keepdims=True)
    monkeypatch.setattr(dense, "APPROXIMATE_FROM", 0)
    queries, found = dense.nearest(records + rng.normal(size=records.shape).astype(np.float32) / 30, records, 5)
    assert (queries == found).sum() >= 0.99 * len(records)


def test_in_a_large_table_pairs_of_common_words_find_a_record(monkeypatch):
    names = [f"{a} {b}" for a, b in combinations(["".join(word) for word in permutations("abcd")], 2)]
    link = Link(table("a", title=names), table("b", title=[name[5:] + ", " + name[:4] for name in names]))
    truth = Pairs.at(range(len(names)), range(len(names)))
    monkeypatch.setattr(sparse, "MAX_POSTINGS", 10)
    for large, recall in (10**6, 0), (0, 1):
        monkeypatch.setattr(sparse, "LARGE", large)
        store = FeatureStore(link)
        assert truth.isin(sparse.SparseSearch(store, store.vocabulary()).nearest(0, None, 1)).mean() == recall
