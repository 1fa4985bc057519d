"""Tables and known pairs that nobody prepared: no pairs, easy pairs, large entities, sparse rows and relatives."""

from itertools import combinations

import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, pairs, read
from tests.synthetic import Maker, duplicates, make
from verl_puer.errors import ConfigError, InputError
from verl_puer.features.contradictions import SWAPPED

pytestmark = pytest.mark.slow

TASK = duplicates(200, seed=4)


def rows(prefix, people):
    return pd.DataFrame(people).assign(id=[f"{prefix}{at}" for at in range(len(people))])


def extras():
    maker = Maker(99)
    twin, father, often = (next(maker.household())[0] | {"phone": f"55500{at}1234"} for at in range(3))
    twins = [twin | {"first": "Margaret"}, twin | {"first": "Josephine"}]
    generations = [father | {"last": father["last"] + " Sr"}, father | {"last": father["last"] + " Jr"}]
    spelt = [{name: maker.spoil(cell, 0.1) for name, cell in often.items()} for _ in range(70)]
    town = [{"town": TASK.left["town"].mode()[0]}] * 8
    return pd.concat([rows("twin", twins), rows("generation", generations), rows("often", spelt), rows("town", town)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return verl_puer.dedupe(pd.concat([TASK.left, extras()]), out=tmp_path_factory.mktemp("unprepared"))


@pytest.mark.parametrize(("copies", "basis"), [((0, 1, 1, 2), "copies"), ((0,) * 40 + (1,), "probabilities")])
def test_a_table_given_twice_does_not_pass_off_its_copies_as_all_the_matches(tmp_path, copies, basis):
    people = duplicates(150, copies=copies, seed=2)
    run = verl_puer.match(people.left, people.left.assign(id="again" + people.left["id"]), out=tmp_path)
    recall, true = run.summary["estimates"]["recall"], len(people.left) + 2 * len(people.gold)
    assert recall["basis"] == basis and recall["low"] <= len(run.matches) / true <= recall["high"]


def clusters_of(run, prefix):
    clusters = read(run.folder / "clusters.csv")
    return clusters[clusters["id"].str.startswith(prefix)]["cluster_id"].nunique()


def test_duplicates_are_found_with_no_known_pairs(run):
    found = {pair for pair in map(frozenset, pairs(run.matches)) if min(pair).startswith("p")}
    gold = set(map(frozenset, pairs(TASK.gold)))
    assert 2 * len(found & gold) / (len(found) + len(gold)) > 0.95
    assert run.summary["estimates"]["recall"]["basis"] == "probabilities"


@pytest.mark.parametrize(("prefix", "entities"), [("twin", 2), ("generation", 2), ("often", 1), ("town", 8)])
def test_relatives_and_sparse_rows_stay_apart_and_a_large_entity_stays_whole(run, prefix, entities):
    assert clusters_of(run, prefix) == entities


def test_explain_names_a_contradiction(run):
    assert "differ in their given name" in " ".join(run.explain("twin0", "twin1").reasons)


def test_the_matches_are_the_pairs_within_the_clusters(run):
    members = read(run.folder / "clusters.csv").groupby("cluster_id")["id"]
    within = {frozenset(pair) for _, ids in members for pair in combinations(ids, 2)}
    assert set(map(frozenset, pairs(run.matches))) == within


def test_pairs_found_by_a_join_do_no_harm_and_do_not_pass_for_typical(tmp_path):
    joined = TASK.left.merge(TASK.left, on=["first", "last", "dob", "street"]).query("id_x < id_y")[["id_x", "id_y"]]
    run = verl_puer.dedupe(TASK.left, known=joined.head(50), out=tmp_path)
    found, recall = run.evaluate(gold=TASK.gold), run.summary["estimates"]["recall"]
    assert found.f1 > 0.95 and recall["basis"] == "probabilities"


def test_the_command_links_two_tables_with_no_known_pairs_and_a_review_refits(puer, tmp_path):
    done = puer("match", EXAMPLE.left, EXAMPLE.right, "--out", tmp_path)
    assert done.status == 0 and "by the probabilities alone" in done.out
    run = verl_puer.load(tmp_path)
    assert run.evaluate(gold=EXAMPLE.gold).f1 > 0.95
    assert "Blocking recall" not in (tmp_path / "report.html").read_text()
    wrong = tuple(run.matches.iloc[0, :2])
    run.answer(*wrong, "no")
    assert wrong not in pairs(run.refit().matches)


def test_unlike_columns_are_aligned_with_no_known_pairs(tmp_path):
    task = make("people", 400, seed=5)
    assert verl_puer.match(task.left, task.right, out=tmp_path).evaluate(gold=task.gold).f1 > 0.9


def test_where_duplicates_are_rare_the_nearest_row_is_not_taken_for_one(tmp_path):
    task = duplicates(400, copies=(0,) * 39 + (1,), seed=8)
    found = verl_puer.dedupe(task.left, out=tmp_path).evaluate(gold=task.gold)
    assert found.recall > 0.8 and found.precision > 0.7


def test_a_row_with_many_matches_gets_them_with_no_known_pairs(tmp_path):
    task = duplicates(200, copies=(1, 2, 3, 4), seed=9)
    is_later = task.left["id"].isin(task.gold["id_y"])
    left, right = task.left[~is_later], task.left[is_later]
    run = verl_puer.match(left, right, out=tmp_path)
    assert run.summary["decisions"]["cardinality"] == "one-to-many"
    assert run.evaluate(gold=task.gold[task.gold["id_x"].isin(left["id"])]).f1 > 0.9


def test_tables_that_share_no_entity_and_no_column_name_have_no_match(tmp_path):
    run = verl_puer.match(make("people", 400, seed=1).left, make("people", 400, seed=2).right, out=tmp_path)
    assert (
        run.matches.empty and len(run.link.alignment) > 2 and len(run.clusters) == run.clusters["cluster_id"].nunique()
    )


def test_two_spellings_with_many_copies_each_are_one_entity_and_the_recall_knows_it(tmp_path):
    person = next(Maker(7).household())[0]
    copies = [person] * 90 + [person | {"street": person["street"].replace("Street", "St")}] * 90
    run = verl_puer.dedupe(
        pd.concat([duplicates(200, copies=(0, 1), seed=4).left, rows("often", copies)]), out=tmp_path
    )
    assert clusters_of(run, "often") == 1 and run.summary["estimates"]["recall"]["estimate"] > 0.85


@pytest.mark.parametrize("said_in", ["the known pairs", "a review"])
def test_known_non_matches_that_the_models_accept_mend_the_pairs_like_them(tmp_path, said_in):
    task, maker = duplicates(200, copies=(0, 1), seed=4), Maker(5)
    names = [(maker.word(), maker.word()) for _ in range(4)]
    swapped = [{"first": a, "last": b, "town": "Easton"} for pair in names for a, b in (pair, pair[::-1])]
    table = pd.concat([task.left[["id", "first", "last", "town"]], rows("swapped", swapped)])
    denied = pd.DataFrame({"id_x": ["swapped0", "swapped2"], "id_y": ["swapped1", "swapped3"], "label": 0})
    if said_in == "a review":
        run = verl_puer.dedupe(table, known=task.known, out=tmp_path)
        for left_id, right_id, _ in denied.to_numpy():
            run.answer(left_id, right_id, "no")
        run = run.refit()
    else:
        run = verl_puer.dedupe(table, known=pd.concat([task.known.assign(label=1), denied]), out=tmp_path)
    assert clusters_of(run, "swapped") == 8 and run.evaluate(gold=task.gold).recall > 0.8
    assert SWAPPED in run.result.model.decision.contradictions


def test_tables_with_nothing_alike_are_refused(tmp_path):
    left, right = (pd.DataFrame({"name": names.split()}) for names in ("apple pear plum fig", "zinc iron gold tin"))
    with pytest.raises(InputError, match="No two records look like a match"):
        verl_puer.match(left, right, out=tmp_path)


def test_the_cascade_needs_known_pairs(tmp_path):
    with pytest.raises(ConfigError, match="--known"):
        verl_puer.match(EXAMPLE.left, EXAMPLE.right, out=tmp_path, overrides=["cascade.enabled=true"])
