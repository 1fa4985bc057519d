"""A master list from month to month."""

import shutil

import numpy as np
import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, pairs, read
from tests.synthetic import Maker, duplicates
from verl_puer.errors import ConfigError, InputError

pytestmark = pytest.mark.slow

TASK = duplicates(120, seed=3)
OLD, NEW = TASK.left[:-25], TASK.left[-25:]
KNOWN = TASK.gold[TASK.gold.isin(set(OLD["id"])).all(axis=1)].sample(20, random_state=0)
QUICK = ["workflow.rounds=1"]
NEVER = "rules.never=l.dob LIKE '18%' AND r.dob NOT LIKE '18%'"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return verl_puer.dedupe(OLD, known=KNOWN, out=tmp_path_factory.mktemp("master"), overrides=QUICK)


@pytest.fixture
def master(first, tmp_path):
    return verl_puer.load(shutil.copytree(first.folder, tmp_path / "master"))


def ids_of(run):
    return run.clusters.set_index("id")["cluster_id"]


def test_the_same_table_in_another_order_changes_nothing(master):
    run = master.update(OLD.sample(frac=1, random_state=0))
    assert ids_of(run).to_dict() == ids_of(master).to_dict() and read(run.folder / "changes.csv").empty
    assert run.golden.equals(master.golden) and run.summary["update"] == {"added": 0, "edited": 0, "deleted": 0}


def test_new_rows_meet_old_ones_and_each_other_and_old_rows_keep_their_ids(master, puer, tmp_path):
    stranger = next(Maker(77).household())[0]
    table = pd.concat([TASK.left, pd.DataFrame([stranger | {"id": id_} for id_ in ("n1", "n2")])])
    table.to_csv(file := tmp_path / "now.csv", index=False)
    assert "27 added, 0 edited, 0 deleted" in puer("update", master.folder, file).out
    run = verl_puer.load(master.folder)
    before, after = ids_of(master), ids_of(run)
    assert (after[before.index] == before).mean() > 0.99 and after["n1"] == after["n2"] > before.max()
    assert [str(after["n1"]), "created", "", "2"] in read(run.folder / "changes.csv").to_numpy().tolist()
    assert run.evaluate(gold=TASK.gold).f1 > 0.97
    assert read(run.folder / "earlier/1/clusters.csv").equals(master.clusters.astype(str))


def test_a_deleted_known_row_is_set_aside_and_a_retired_id_is_not_given_again(master, caplog):
    before, known_row = ids_of(master), KNOWN.iloc[0, 0]
    rest = OLD[(before[OLD["id"]] != before.max()).to_numpy() & (OLD["id"] != known_row)]
    smaller = master.update(rest)
    assert f"are set aside: {known_row!r}" in caplog.text or f"with {known_row!r}" in caplog.text
    assert before.max() in set(smaller.entities.changes.query("change == 'retired'")["cluster_id"])
    assert before.max() not in set(ids_of(smaller.update(OLD)))


def test_an_edit_can_take_a_row_out_of_its_cluster(master):
    before = ids_of(master)
    sizes = before.map(before.value_counts())
    row, other = (next(id_ for id_ in before.index[sizes == size] if id_ not in KNOWN.to_numpy()) for size in (3, 1))
    table = OLD.set_index("id")
    table.loc[row] = table.loc[other]
    after = ids_of(master.update(table))
    assert after[row] == before[other] and after.drop(row).to_dict() == before.drop(row).to_dict()


def test_answers_hold_through_an_edit_and_a_refit_and_so_do_the_ids(master):
    a, b = master.matches.query("source == 'predicted'").iloc[0, :2]
    master.answer(a, b, "no")
    table = OLD.set_index("id")
    table.loc[[a, b], ["street", "phone"]] = "1 New Road", "5550000001"
    updated = master.update(table[::-1])
    refitted = updated.refit()
    assert all(ids_of(run)[a] != ids_of(run)[b] for run in (updated, refitted))
    assert (ids_of(refitted)[table.index] == ids_of(master)[table.index]).mean() > 0.97


def test_a_rule_can_be_added_and_dropped_and_an_answer_overrules_it(master, caplog):
    a, b = ids_of(master).drop_duplicates().index[:2]
    table = OLD.assign(tax=["T1" if id_ in (a, b) else "" for id_ in OLD["id"]])
    ruled = master.update(table, overrides=["rules.always=l.tax = r.tax"])
    assert ids_of(ruled)[a] == ids_of(ruled)[b] and pairs(ruled.matches.query("source == 'rule'")) == {(a, b)}
    assert "rules.always" in ruled.explain(a, b).reasons[0]
    assert ruled.result.scores.probability.tolist() == master.result.scores.probability.tolist()
    dropped = ruled.update(table, overrides=["rules.always="])
    assert ids_of(dropped)[a] != ids_of(dropped)[b]
    ruled = dropped.update(table, overrides=["rules.always=l.tax = r.tax"])
    ruled.answer(a, b, "no")
    answered = ruled.update(table)
    assert "overrules one of your rules" in caplog.text and ids_of(answered)[a] != ids_of(answered)[b]
    assert len(answered.summary["rules"]["overruled_by"]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_no_order_or_batching_loses_a_row_or_breaks_a_rule(master, seed):
    run, cuts = master, np.random.default_rng(seed).integers(len(NEW), size=seed).tolist()
    new = NEW.sample(frac=1, random_state=seed).assign(dob=lambda rows: "18" + rows["dob"].str[2:])
    for at, end in enumerate([*sorted(cuts), len(new)]):
        table = pd.concat([OLD, new[:end]]).sample(frac=1, random_state=seed)
        run = run.update(table, overrides=[NEVER] * (at == 0))
        rows = run.clusters.merge(table)
        assert sorted(rows["id"]) == sorted(table["id"]) and set(run.golden["cluster_id"]) == set(rows["cluster_id"])
        dated = rows[rows["dob"] != ""]
        assert dated["dob"].str.startswith("18").groupby(dated["cluster_id"]).nunique().max() == 1


def test_a_slip_is_refused_and_loses_nothing(master):
    files = {file: file.read_bytes() for file in master.folder.glob("*.*") if file.is_file()}
    for tables, overrides, error, message in [
        ([NEW], [], InputError, "takes each table whole"),
        ([OLD, NEW], [], InputError, "has 1 table, and 2 were given"),
        ([OLD.drop(columns="town")], [], InputError, "no column 'town'"),
        ([OLD], ["workflow.rounds=2"], ConfigError, "trains nothing"),
        ([OLD], ["rules.never=l.twon <> r.town"], ConfigError, "no column 'twon'"),
    ]:
        with pytest.raises(error, match=message):
            master.update(*tables, overrides=overrides)
    assert {file: file.read_bytes() for file in files} == files
    assert len(master.update(NEW, force=True).clusters) == len(NEW)


def test_stopped_at_any_write_it_leaves_the_old_list_and_then_goes_on(first, tmp_path, monkeypatch):
    path, writes = type(tmp_path), []

    def stopping(method, last):
        def call(*arguments, **options):
            writes.append(method)
            if len(writes) == last:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return call

    def update(folder, last=None):
        writes.clear()
        with monkeypatch.context() as patch:
            for name in "rename", "replace", "write_bytes":
                patch.setattr(path, name, stopping(getattr(path, name), last))
            return verl_puer.load(folder).update(TASK.left)

    expected = update(shutil.copytree(first.folder, tmp_path / "whole")).clusters
    for last in range(1, len(writes) + 1, 3):
        with pytest.raises(KeyboardInterrupt):
            update(folder := shutil.copytree(first.folder, tmp_path / str(last)), last)
        assert verl_puer.load(folder).clusters.equals(first.clusters)
        assert update(folder).clusters.equals(expected)
        assert read(folder / "earlier/1/clusters.csv").equals(first.clusters.astype(str))


def test_two_tables_are_updated_on_both_sides(run_copy):
    left, right = read(EXAMPLE.left), read(EXAMPLE.right)
    smaller = run_copy.update(left[:-30], right[30:])
    assert len(smaller.matches) < len(run_copy.matches) - 30
    whole = smaller.update({"right": right, "left": left})
    assert len(pairs(whole.matches) ^ pairs(run_copy.matches)) <= 2 and len(whole.clusters) == len(left) + len(right)


def test_predict_gives_each_row_its_cluster_and_obeys_the_rules(master, puer, tmp_path):
    before = ids_of(master)
    copy = OLD[OLD["dob"] != ""][:1]
    new = pd.concat([copy.assign(id="same"), copy.assign(id="older", dob="18" + copy["dob"].str[2:]), OLD[-1:]])
    new.to_csv(file := tmp_path / "new.csv", index=False)
    master.update(OLD, overrides=[NEVER])
    out, clusters = tmp_path / "matches.csv", tmp_path / "clusters.csv"
    assert puer("predict", master.folder, "--left", file, "--out", out, "--clusters", clusters).status == 0
    assert list(read(out)) == ["left_id", "right_id", "probability", "source"]
    expected = [str(before[copy["id"].item()]), "", str(before[OLD["id"].iloc[-1]])]
    assert read(clusters)["cluster_id"].tolist() == expected


def test_a_new_row_of_one_table_gets_a_whole_list_though_the_fit_cut_them_short(tmp_path):
    table = duplicates(400, seed=3).left
    run = verl_puer.dedupe(table[:-30], out=tmp_path, overrides=["blocker.sample_rows=300"])
    decision, updated = run.result.model.decision, run.update(table)
    new = [updated.link.left.row_of(id_) for id_ in table["id"][-30:]]
    compared = np.bincount(updated.link.directed(updated.result.scores).left)[new]
    assert decision.depth < decision.neighbors / 2 and np.median(compared) >= decision.neighbors
