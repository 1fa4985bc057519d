"""What a user of `verl_puer.match` can rely on."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, match, pairs, read
from tests.synthetic import make
from verl_puer.errors import InputError
from verl_puer.store.folder import claim


def test_the_example_is_matched_and_holds_every_known_pair(example_run):
    matches, known = read(example_run.folder / "matches.csv"), pairs(read(EXAMPLE.known))
    assert list(matches.columns) == ["left_id", "right_id", "probability", "source"]
    assert pairs(matches[matches["source"] == "known"]) == known
    found, gold = pairs(matches) - known, pairs(read(EXAMPLE.gold)) - known
    assert example_run.evaluate(gold=EXAMPLE.gold).f1 == 2 * len(found & gold) / (len(found) + len(gold)) > 0.95


@pytest.mark.slow
def test_ids_and_the_order_of_rows_carry_no_signal(tmp_path, example_run):
    left, right = (read(path).sample(frac=1, random_state=1) for path in (EXAMPLE.left, EXAMPLE.right))
    for table in (left, right):
        table.iloc[:, 0] = table.iloc[:, 0].str[::-1]
    renamed = match(tmp_path, left, right, read(EXAMPLE.known)[::-1].map(lambda id_: id_[::-1])).matches
    assert {(a[::-1], b[::-1]) for a, b in pairs(renamed)} == pairs(example_run.matches)


@pytest.mark.parametrize("kind", ["people", "companies"])
@pytest.mark.slow
def test_other_kinds_of_entity_under_other_column_names(tmp_path, kind):
    task = make(kind, 1000)
    assert match(tmp_path, task.left, task.right, task.known).evaluate(gold=task.gold).f1 > 0.95


@pytest.mark.parametrize(("first", "spaces"), [(0x4E00, ""), (0x430, " "), (0x627, " ")])
def test_other_scripts_match_as_well(tmp_path, first, spaces):
    task = make("companies", 300)
    script = {ord("a") + n: first + n for n in range(26)} | {ord(" "): spaces}
    for table in (task.left, task.right):
        table.iloc[:, 1:] = table.iloc[:, 1:].map(lambda cell: cell.lower().translate(script))
    assert match(tmp_path, task.left, task.right, task.known).evaluate(gold=task.gold).f1 > 0.93


@pytest.mark.slow
def test_a_record_with_two_matches_gets_both(tmp_path):
    task = make("companies", 400)
    copies = task.right.assign(Key=task.right["Key"] + "b", City="")
    gold = pd.concat([task.gold, task.gold.assign(right=task.gold["right"] + "b")])
    run = match(tmp_path, task.left, pd.concat([task.right, copies]), gold.sample(50, random_state=0))
    assert run.summary["decisions"]["cardinality"] == "one-to-many"
    assert run.evaluate(gold=gold).recall > 0.93


def test_where_no_side_is_unique_exact_copies_match_and_blank_rows_do_not(tmp_path):
    names = make("companies", 80).left["legal_name"]
    offers = [(entity, f"{name} {shop}") for entity, name in enumerate(names) for shop in ("plc", "uk", "hq", "intl")]
    table = pd.DataFrame([*offers, (-1, "")], columns=["entity", "name"]).reset_index(names="id")
    same = table.merge(table, on="entity").query("id_x != id_y")[["id_x", "id_y"]]
    run = match(tmp_path, table[["id", "name"]], table[["id", "name"]], same.sample(50, random_state=0))
    assert run.summary["decisions"]["cardinality"] == "many-to-many"
    assert run.score(table[["id"]].assign(again=table["id"]))["match"].tolist() == [1] * len(offers) + [0]


def test_three_rows_and_one_known_pair_give_a_sensible_result(tmp_path):
    left = pd.DataFrame({"id": list("abc"), "name": ["red kettle 2l", "garden hose", "oak desk"]})
    right = pd.DataFrame({"id": list("xyz"), "name": ["kettle red 2l", "hose, garden", "violin"]})
    run = match(tmp_path, left, right, pd.DataFrame([["a", "x"]]))
    assert pairs(run.matches) == {("a", "x"), ("b", "y")}


def test_with_no_candidate_at_all_the_known_pair_is_still_returned(tmp_path):
    left, right = (pd.DataFrame({"id": [1, 2], "name": names}) for names in (["aaa", "bbb"], ["xxx", "yyy"]))
    assert pairs(match(tmp_path, left, right, pd.DataFrame([[1, 2]])).matches) == {(1, 2)}


def test_labels_overrule_the_models_and_a_wrong_one_is_flagged(tmp_path):
    known, gold = read(EXAMPLE.known).assign(label="1"), read(EXAMPLE.gold)
    (denied_left, denied_right), (left, _), (_, right) = sorted(pairs(gold) - pairs(known))[:3]
    more = pd.DataFrame([[denied_left, denied_right, "0"], [left, right, "1"]], columns=known.columns)
    run = match(tmp_path, known=pd.concat([known, more]))
    assert (left, right) in pairs(run.matches) and (denied_left, denied_right) not in pairs(run.matches)
    assert [(one["left_id"], one["right_id"]) for one in run.summary["suspect_known_pairs"]] == [(left, right)]


def test_a_moved_run_scores_any_pair_and_each_on_its_own(tmp_path, example_run):
    run = verl_puer.load(shutil.copytree(example_run.folder, tmp_path / "moved"))
    asked = pd.MultiIndex.from_product([run.link.left.ids[:8], run.link.right.ids]).to_frame(index=False)
    scores = run.score(asked)
    assert pairs(scores[scores["match"] == 1]) == pairs(run.matches) & pairs(asked)
    assert np.array_equal(run.score(asked[::-50])["probability"], scores["probability"][::-50])


def test_a_stricter_cutoff_reuses_the_models_and_keeps_the_earlier_result(tmp_path, example_run):
    out = shutil.copytree(example_run.folder, tmp_path / "run")
    run = match(out, overrides=["min_precision=0.995"])
    assert run.summary["stages"][:-2] == example_run.summary["stages"][:-2]
    assert pairs(read(EXAMPLE.known)) < pairs(run.matches) < pairs(example_run.matches)
    assert run.summary["estimates"]["precision"]["estimate"] >= 0.995
    assert (out / "earlier/1/matches.csv").read_bytes() == (example_run.folder / "matches.csv").read_bytes()


@pytest.mark.slow
def test_changed_input_reuses_no_stage(tmp_path, example_run):
    run = match(shutil.copytree(example_run.folder, tmp_path / "run"), known=read(EXAMPLE.known)[1:])
    old, new = ({stage["folder"] for stage in one.summary["stages"]} for one in (example_run, run))
    assert not old & new


def test_a_folder_in_use_or_holding_other_files_is_refused(tmp_path):
    with claim(tmp_path / "busy"), pytest.raises(InputError, match="Another run is using"):
        match(tmp_path / "busy")
    (tmp_path / "matches.csv").write_text("mine")
    with pytest.raises(InputError, match="not a run folder"):
        match(tmp_path)
    assert (tmp_path / "matches.csv").read_text() == "mine"


@pytest.mark.parametrize(("summary", "message"), [("{", "damaged"), (json.dumps({"format_version": 99}), "Upgrade")])
def test_a_damaged_or_newer_run_is_named(tmp_path, summary, message):
    (tmp_path / "summary.json").write_text(summary)
    with pytest.raises(InputError, match=message):
        verl_puer.load(tmp_path)
