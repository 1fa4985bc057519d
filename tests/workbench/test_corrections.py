"""Answers that the result obeys with no training, and an audit, through Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import verl_puer
from tests.conftest import EXAMPLE, pairs, read, table
from tests.workbench.conftest import CUSTOMERS
from verl_puer.data.dataset import Link
from verl_puer.entities.answers import Answer, Answers
from verl_puer.errors import InputError
from verl_puer.scoring.audit import audited_precision, audited_recall
from verl_puer.scoring.estimates import estimate_precision


def clusters_in(run):
    """The clusters of the run's file, by their ids."""
    rows = read(run.folder / "clusters.csv")
    return (rows["table"] + ":" + rows["id"]).groupby(rows["cluster_id"]).agg(frozenset).to_dict()


@given(st.booleans(), st.lists(st.lists(st.integers(0, 2), min_size=8, max_size=8), min_size=1, max_size=3))
def test_the_latest_grouping_of_some_records_is_what_their_labels_say(is_one_table, groupings):
    left, right = table("left", word="abcdefgh" if is_one_table else "abcd"), table("right", word="efgh")
    link = Link(left, left if is_one_table else right)
    groups = [[np.flatnonzero(np.equal(own, at)).tolist() for at in set(own)] for own in groupings]
    labels = Answers(link, [Answer(str(at), "groups", own) for at, own in enumerate(groups)]).labels
    wanted, records = np.array(groupings[-1]), link.dataset.records(link, labels)
    assert np.array_equal(labels.is_match, wanted[records.left] == wanted[records.right])
    entity = np.concatenate(link.entities(labels.matches)[: 1 if is_one_table else 2])
    for group in groups[-1]:
        assert len(set(entity[group])) == (1 if link.dataset.can_pair(min(group), max(group)) else len(group))


@pytest.mark.slow
@pytest.mark.parametrize("truth", [0.6, 0.9, 0.98])
def test_an_audits_intervals_hold_the_truth_even_where_the_probabilities_are_wrong(truth):
    rng, accepted, rejected = np.random.default_rng(0), np.full(1000, 0.95), np.repeat([0.3, 0.01], [200, 4000])
    found, chance = 1000 * truth, rejected * 2.5 * (1 - truth) * 2 + rejected / 2
    recall, held = found / (found + chance.sum()), []
    for _ in range(20):
        drawn = rng.choice(len(rejected), 20, p=rejected / rejected.sum())
        of_precision = audited_precision(accepted, rng.random(30) < truth)
        of_recall = audited_recall(found, rejected, rejected[drawn], rng.random(20) < chance[drawn], (0, 0))
        held += [of_precision.low <= truth <= of_precision.high, of_recall.low <= recall <= of_recall.high]
    assert np.mean(held) >= 0.8
    assert audited_precision(accepted, np.ones(30, bool)).low > estimate_precision(accepted).low + 0.05


def test_search_ignores_case_and_marks_and_puts_an_id_first(hostile_run, example_run):
    assert hostile_run.search("ЧАИНИК 壶")["id"].tolist() == ["odd"]
    assert hostile_run.search("اِبريق")["id"].tolist() == ["odder"] and hostile_run.search(" ").empty
    assert hostile_run.search("odd")["id"].tolist() == ["odd", "odder"]
    rows = read(EXAMPLE.left)
    assert set(rows.query("brand == 'Dunmoor'")["id"]) <= set(example_run.search("DÚNMOOR")["id"])


@pytest.mark.slow
def test_the_files_obey_an_answer_and_its_undoing_and_the_folder_does_not_grow(run_copy, example_run):
    sure, folder = tuple(run_copy.matches.iloc[60, :2]), run_copy.folder
    unseen = read(folder / "unmatched_left.csv")["id"][0], read(folder / "unmatched_right.csv")["sku"][5]
    assert not run_copy.explain(*unseen).compared and run_copy.obey_answers() is run_copy
    run_copy.answer(*sure, "no")
    run, stages = run_copy.obey_answers(), len(list((folder / "stages").iterdir()))
    run.answer(*unseen, "yes")
    run = run.obey_answers()
    assert pairs(read(folder / "matches.csv")) == pairs(example_run.matches) - {sure} | {unseen}
    assert run.explain(*unseen).decided_by == "reviewed" and run.result.model == run_copy.result.model
    assert sorted(read(folder / "changes.csv")["change"]) == ["merged", "split"]

    for answer_id in verl_puer.load(folder).answers()["id"]:
        run.undo(answer_id)
    assert run.obey_answers().matches.equals(example_run.matches) and run.answers().empty
    assert len(list((folder / "stages").iterdir())) == stages and [own.name for own in folder.glob("earlier/*")] == [
        "1"
    ]
    assert verl_puer.load(folder / "earlier/1").clusters.equals(example_run.clusters)


@pytest.mark.slow
def test_a_split_a_merge_and_a_move_hold_after_a_refit_and_an_update(customers):
    before = clusters_in(customers)
    first, second, third, fourth = (sorted(own) for own in sorted(before.values(), key=len, reverse=True)[:4])
    customers.regroup(first[:2], first[2:])
    customers.regroup(second + third)
    customers.regroup(fourth[1:], first[:2] + fourth[:1])
    wanted = set(map(frozenset, (first[2:], second + third, fourth[1:], first[:2] + fourth[:1])))
    run = customers.obey_answers()
    after = clusters_in(run)
    assert set(after.values()) - set(before.values()) == wanted
    assert sum(after.get(id_) != own for id_, own in before.items()) == 4
    run = run.refit()
    assert wanted <= set(clusters_in(run).values())

    # One row of each group goes, and the others get new ids.
    gone, tables = {min(group) for group in wanted if len(group) > 2}, {}
    for file in CUSTOMERS:
        rows = read(file)
        rows = rows[~(file.stem + ":" + rows.iloc[:, 0]).isin(gone)]
        tables[file.stem] = rows.assign(**{rows.columns[0]: "n" + rows.iloc[:, 0]})
    renamed = {frozenset(key.replace(":", ":n") for key in group - gone) for group in wanted}
    # Rows that the answers say nothing of may join a group.
    named = frozenset().union(*renamed)
    assert gone and {own & named for own in clusters_in(run.update(tables)).values()} - {frozenset()} == renamed


def test_a_correction_that_cannot_hold_is_refused_and_not_saved(run_copy):
    (a, b), (c, d) = read(EXAMPLE.known).iloc[0], run_copy.matches.iloc[60, :2]
    for groups, message in [([[a], [b]], "disagree"), ([[a, c]], "one of each table"), ([[c, d], [d]], "named twice")]:
        with pytest.raises(InputError, match=message):
            run_copy.regroup(*groups)
    with pytest.raises(InputError, match="no such answer"):
        run_copy.undo("nothing")
    assert not (run_copy.folder / "answers.jsonl").exists()


@pytest.mark.full
def test_an_audit_corrects_an_estimate_that_is_too_high_with_no_known_pairs(data, tmp_path):
    folder = data / "amazon-google"
    run = verl_puer.match(folder / "tableA.csv", folder / "tableB.csv", out=tmp_path / "run")
    gold, truth, before = pairs(read(folder / "matches.csv")), run.evaluate(gold=folder / "matches.csv"), run.summary
    # Four rounds, since the luck of one can be worth ten points.
    drawn = run.audit(200)
    assert len(pairs(drawn) & pairs(run.matches)) == 120 and len(drawn) == 200
    for pair in drawn.itertuples(index=False):
        run.answer(*pair, "yes" if tuple(pair) in gold else "no", audit=True)
    run = run.obey_answers()
    assert not pairs(run.audit()) & pairs(drawn)
    for name, own in run.summary["estimates"].items():
        errors = [abs(one["estimate"] - getattr(truth, name)) for one in (before["estimates"][name], own)]
        assert own["basis"] == "audit" and errors[0] > 0.1 > errors[1]
    assert run.refit().summary["estimates"]["precision"]["basis"] == "probabilities"


@pytest.mark.slow
def test_a_no_moves_rows_to_no_other_cluster_and_undoing_leaves_no_trace(data, tmp_path):
    base = verl_puer.dedupe(data / "entities/fake-1000/table.csv", out=tmp_path)
    before, run = base.clusters.set_index("id")["cluster_id"], base
    for left_id, right_id, *_ in base.matches.tail(400).sample(25, random_state=0).to_numpy():
        run.answer(left_id, right_id, "no")
    after = (run := run.obey_answers()).clusters.set_index("id")["cluster_id"]
    assert before.groupby(after).nunique().max() == 1 and after.nunique() > before.nunique() + 10
    untouched = before[before.map(after.groupby(before).nunique()) == 1]
    run.regroup(untouched.index[untouched.isin(untouched.unique()[:2])])
    run = run.obey_answers()
    assert (run.clusters.set_index("id")["cluster_id"].sort_index() != after.sort_index()).sum() < 15
    for answer_id in run.answers()["id"]:
        run.undo(answer_id)
    run = run.obey_answers()
    assert run.clusters.equals(base.clusters) and run.matches.equals(base.matches) and run.entities.changes.empty
