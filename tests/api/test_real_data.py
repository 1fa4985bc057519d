"""An analyst's jobs on the public benchmarks."""

import pandas as pd
import pytest

import verl_puer
from tests.conftest import match, pairs, read

pytestmark = pytest.mark.full


def tables(folder):
    return [read(folder / f"{name}.csv") for name in ("tableA", "tableB", "known-0", "matches")]


def f1(found, gold):
    return 200 * len(found & gold) / (len(found) + len(gold))


def test_files_saved_in_another_way_score_like_the_clean_ones(data, tmp_path):
    left, right, known, gold = tables(data / "abt-buy")
    clean = match(tmp_path / "clean", left, right, known).evaluate(gold=gold).f1
    left, right = (table.assign(id=table["id"].str.zfill(6)) for table in (left, right))
    right = right.assign(price=right["price"].str.replace(".", ",")).iloc[:, ::-1]
    right.columns = [f"Größe {at}" for at in range(right.shape[1])]
    known, gold = (frame.map(lambda id_: id_.zfill(6)) for frame in (known, gold))
    for name, frame in {"left": left, "right": right, "known": known}.items():
        frame.to_csv(tmp_path / f"{name}.csv", sep=";", encoding="cp1252", errors="replace", index=False)
    run = match(tmp_path / "messy", *(tmp_path / f"{name}.csv" for name in ("left", "right", "known")))
    print(f"Abt-Buy: {100 * clean:.1f} clean, {100 * (messy := run.evaluate(gold=gold).f1):.1f} as saved")
    assert messy == pytest.approx(clean, abs=0.01)


def test_two_tables_stacked_into_one_are_deduplicated(data, tmp_path):
    left, right, known, gold = tables(data / "dblp-acm")
    table = pd.concat([left.assign(id="a" + left["id"]), right.assign(id="b" + right["id"])])
    known, gold = (frame.radd(["a", "b"]) for frame in (known, gold))
    score = verl_puer.dedupe(table, known=known, out=tmp_path).evaluate(gold=gold).f1
    print(f"DBLP-ACM, stacked: {100 * score:.1f}")
    assert score >= 0.95


def test_rows_held_back_are_predicted_nearly_as_well(data, tmp_path):
    left, right, known, gold = tables(data / "walmart-amazon")
    rest = left[~left["id"].isin(known.iloc[:, 0])].sample(len(left) // 5, random_state=0)
    whole = match(tmp_path / "whole", left, right, known).matches
    predicted = match(tmp_path / "part", left.drop(rest.index), right, known).predict(rest)
    gold, whole = (pairs(frame[frame.iloc[:, 0].isin(rest["id"])]) for frame in (gold, whole))
    print(f"Walmart-Amazon's last fifth: {f1(whole, gold):.1f} in a run, {f1(pairs(predicted), gold):.1f} predicted")
    assert f1(pairs(predicted), gold) >= f1(whole, gold) - 3
