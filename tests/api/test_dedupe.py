"""Deduplicating one table."""

import shutil

import pandas as pd
import pytest

import verl_puer
from tests.conftest import pairs, read
from tests.synthetic import duplicates
from verl_puer.errors import InputError

pytestmark = pytest.mark.slow

TASK = duplicates(300)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    # People list a pair from either end, twice, or a row with itself.
    known = TASK.known.to_numpy().tolist()
    known = pd.DataFrame([*known, known[0][::-1], [known[0][0]] * 2])
    return verl_puer.dedupe(TASK.left, known=known, out=tmp_path_factory.mktemp("dedupe"))


def unordered(frame):
    return set(map(frozenset, pairs(frame)))


def test_each_pair_is_listed_once_with_the_earlier_row_first(run):
    assert run.evaluate(gold=TASK.gold).f1 > 0.9 and run.summary["counts"]["known_matches"] == 50
    assert all(int(a[1:]) < int(b[1:]) for a, b in pairs(run.matches))
    assert unordered(TASK.known) == unordered(run.matches[run.matches["source"] == "known"])


def test_clusters_are_the_entities(run):
    clusters = read(run.folder / "clusters.csv")
    together = unordered(clusters.merge(clusters, on="cluster_id").query("id_x < id_y")[["id_x", "id_y"]])
    assert sorted(clusters["id"]) == sorted(TASK.left["id"])
    assert 2 * len(together & unordered(TASK.gold)) / (len(together) + len(TASK.gold)) > 0.93
    assert not set(read(run.folder / "unmatched.csv")["id"]) & set(run.matches.iloc[:, :2].stack())


def test_no_measure_counts_a_mirrored_or_self_pair(run):
    found = run.matches.iloc[:, :2].to_numpy().tolist()
    gold = pd.DataFrame([*found, *(pair[::-1] for pair in found), ["p1", "p1"]])
    assert run.evaluate(gold=gold).f1 == 1
    once = run.blocking(pd.DataFrame(found))
    # Two copies of one row are each compared with it, and not with each other.
    compared = run.result.matches.isin(run.result.scores[run.result.scores.rank <= 20]).mean()
    assert run.blocking(gold).equals(once) and once["PC"].iloc[-1] == pytest.approx(compared)


def test_a_pair_scores_the_same_from_either_end(run):
    asked = pd.DataFrame([(f"p{a}", f"p{b}") for a in range(12) for b in range(12)])
    scores = run.score(asked)["probability"].to_numpy().reshape(12, 12)
    assert (scores == scores.T).all() and (scores.diagonal() == 1).all()


def test_an_answer_that_closes_a_contradictory_chain_is_refused(run, tmp_path):
    copy = verl_puer.load(shutil.copytree(run.folder, tmp_path / "copy"))
    (a, b), other = TASK.known.iloc[0], read(run.folder / "unmatched.csv")["id"][0]
    copy.answer(b, other, "yes")
    with pytest.raises(InputError, match=f"is said to be no match, but the matches .*'{b}'.* make them one entity"):
        copy.answer(other, a, "no")
    copy.answer(b, other, "no")
    copy.answer(other, a, "no")
    assert (copy.folder / "answers.jsonl").read_text().count("\n") == 3


def test_a_new_row_finds_its_stored_duplicates_and_never_its_own_earlier_version(run):
    rows = TASK.left.head(20)
    assert {(f"new-{id_}", id_) for id_ in rows["id"]} <= pairs(run.predict(rows.assign(id="new-" + rows["id"])))
    assert unordered(run.predict(TASK.left)) == unordered(run.matches) and len(run.predict(TASK.left)) == len(
        run.matches
    )
    assert all(a != b for a, b in pairs(run.predict(rows.assign(town=rows["town"] + "x"))))


def test_the_command_enforces_pairs_and_a_review_refits(puer, tmp_path):
    TASK.left.to_parquet(tmp_path / "people.parquet")
    TASK.known.head(1).to_csv(tmp_path / "known.csv", index=False)
    command = "dedupe", tmp_path / "people.parquet", "--known", tmp_path / "known.csv", "--out", tmp_path / "run"
    assert "no left and right" in puer(*command, "cardinality=one-to-many").err
    assert puer(*command, "cardinality=one-to-one").status == 0
    run = verl_puer.load(tmp_path / "run")
    assert len(run.matches) > 50 and run.matches.iloc[:, :2].stack().is_unique
    left, right = run.matches.iloc[1, :2]
    run.answer(right, left, "no")
    assert {left, right} not in map(set, pairs(run.questions()))
    assert (left, right) not in pairs(run.refit().matches)
