"""Any number of tables, and results in the shapes that people use."""

import shutil

import openpyxl
import pandas as pd
import pytest

import verl_puer
from tests.conftest import ROOT, read
from tests.synthetic import duplicates
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError, InputError
from verl_puer.readers.stacking import by_name, load_stacked
from verl_puer.report.wording import key_in

FOLDER = ROOT / "examples/customers"
TABLES = [FOLDER / f"{name}.csv" for name in ("crm", "shop", "events")]
ENTITIES, QUICK = FOLDER / "entities.csv", ["workflow.rounds=1"]


def true_pairs():
    rows = read(ENTITIES)
    both = rows.merge(rows, on="entity").query("table_x < table_y").drop(columns="entity")
    return both.set_axis(["left_table", "left_id", "right_table", "right_id"], axis=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    known = true_pairs().sample(20, random_state=0)
    return verl_puer.resolve(TABLES, known, out=tmp_path_factory.mktemp("resolve"), overrides=QUICK)


def test_tables_with_other_columns_and_the_same_ids_become_one_list(run):
    assert run.evaluate(entities=ENTITIES).f1 > 0.95
    assert list(read(run.folder / "matches.csv"))[:4] == ["left_table", "left_id", "right_table", "right_id"]
    assert read(run.folder / "clusters.csv").equals(run.clusters.astype(str))
    assert read(run.folder / "golden.csv").equals(run.golden.astype(str))
    assert list(run.golden) == ["cluster_id", "name", "email", "phone", "born", "town", "updated"]
    assert [table["duplicate_free"] for table in run.summary["tables"]] == [True, True, False]


def test_each_golden_value_is_in_the_row_that_is_named_for_it(run):
    cells = run.inputs.sides[0].cells.set_index(pd.Index(run.link.left.keys))
    sources = read(run.folder / "golden_sources.csv")
    for field in run.golden.columns[1:]:
        assert [cells[field].get(key, "") for key in sources[field]] == run.golden[field].tolist()


def test_its_own_files_can_be_given_back(run):
    assert (
        run.evaluate(gold=run.folder / "matches.csv").f1 == run.evaluate(entities=run.folder / "clusters.csv").f1 == 1
    )
    assert run.score(true_pairs())["match"].mean() > 0.9
    assert pd.read_parquet(run.folder / "joined.parquet").astype(object).equals(run.joined.astype(object))


def test_the_workbook_groups_the_rows_by_entity(run):
    header, *rows = openpyxl.load_workbook(run.folder / "matches.xlsx").active.iter_rows(values_only=True)
    several = run.clusters[run.clusters["cluster_id"].duplicated(keep=False)].astype(str)
    assert header[:3] == tuple(several) and [list(row[:3]) for row in rows] == several.to_numpy().tolist()


def test_one_record_is_explained_matched_or_not(run, puer):
    sizes = run.clusters.groupby("cluster_id")["id"].transform("size")
    for size, words in (1, "alone."), (3, "with 2 more:"):
        cluster, table, id_ = run.clusters[sizes == size].iloc[0]
        printed = puer("explain", run.folder, f"{table}:{id_}").out
        assert f"It is in cluster {cluster}, {words}" in printed and "below the cut-off" in printed
    assert "put its table before it" in puer("explain", run.folder, "1").err
    left_table, left_id, right_table, right_id = run.matches.iloc[-1, :4]
    assert " match." in puer("explain", run.folder, f"{left_table}:{left_id}", f"{right_table}:{right_id}").out


def test_new_rows_are_read_by_the_columns_of_the_table_that_they_are_like(run):
    rows = read(TABLES[1])[:5]
    expected = run.clusters.query("table == 'shop'").set_index("id")["cluster_id"][rows.iloc[:, 0]]
    assigned = run.prediction(rows).clusters
    assert assigned["cluster_id"].tolist() == expected.tolist() and set(assigned["table"]) == {"new"}


@pytest.mark.slow
def test_a_review_and_a_rerun_with_the_tables_in_another_order_keep_the_ids(run, tmp_path, puer):
    settings = ["--out", tmp_path, *QUICK, "tables.duplicate_free=events"]
    printed = puer("resolve", *TABLES, *settings).out
    assert printed.startswith(f"{len(run.clusters)} rows are") and "duplicate-free, as set" in printed
    reviewed = verl_puer.load(tmp_path)
    before, pair = reviewed.clusters, reviewed.questions(1).iloc[0]
    reviewed.answer(*(key_in(pair, side) for side in ("left", "right")), "no")
    assert puer("resolve", *TABLES[::-1], *settings).status == 0
    after = verl_puer.load(tmp_path)
    both = before.merge(after.clusters, on=["table", "id"])
    assert len(both) == len(before) and (both["cluster_id_x"] == both["cluster_id_y"]).mean() > 0.9
    assert after.clusters.query("table == 'events'")["cluster_id"].is_unique
    assert after.update(TABLES).clusters.equals(after.clusters)


@pytest.mark.parametrize(
    ("tables", "known", "settings", "error", "message"),
    [
        ([TABLES[0], TABLES[0]], None, [], InputError, "Two tables are called 'crm'"),
        (TABLES[0], None, [], InputError, "as a list"),
        (TABLES, pd.DataFrame({"left_id": ["1"], "right_id": ["2"]}), [], InputError, "left_table,left_id"),
        (TABLES, None, ["tables.duplicate_free=erp"], ConfigError, "no table 'erp'"),
        (TABLES, None, ["tables.ids=id"], InputError, "no column 'id'"),
        (TABLES, None, ["tables.align=name=nmae"], ConfigError, "no column 'nmae'"),
        (TABLES, None, ["golden.name=newest:town"], ConfigError, "no sure date"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, tables, known, settings, error, message):
    with pytest.raises(error, match=message):
        verl_puer.resolve(tables, known, out=tmp_path / "run", overrides=settings)
    assert not (tmp_path / "run").exists()


def fields(tables, *settings):
    inputs = load_stacked(by_name(tables), None, load_config(overrides=settings).tables)
    return [layout.fields for layout in inputs.sides[0].layouts]


def test_columns_share_a_field_only_if_they_say_the_same():
    shop, events = fields(TABLES[1:])
    assert events["birth_date"] != shop["Updated"] and events["attendee"] == shop["Surname"] == shop["First name"]
    shop, events = fields(TABLES[1:], "tables.ignore=Surname")
    assert shop["Surname"] not in events.values()
    first = pd.DataFrame({"item": ["kettle", "lamp"], "price": [9, 20]})
    _, second = fields([first, first.rename(columns={"price": "Price ($)"}).assign(**{"Price (€)": [6, 15]})])
    assert second["Price ($)"] == "price" != second["Price (€)"]


@pytest.mark.slow
def test_columns_in_another_order_are_no_edit_and_a_lone_date_is_read_as_its_tables_were(run, tmp_path):
    copy, shop = verl_puer.load(shutil.copytree(run.folder, tmp_path / "run")), read(TABLES[1])
    ruled = copy.update(TABLES[0], shop[shop.columns[::-1]], TABLES[2], overrides=["rules.never=l.born <> r.born"])
    assert ruled.summary["update"]["edited"] == 0
    row = read(TABLES[2]).query("birth_date.str.match('0[1-7]/0[89]')")[:1]
    own = ruled.clusters.query("table == 'events'").set_index("id")["cluster_id"][row["ticket_id"].item()]
    assert ruled.prediction(row.assign(ticket_id="new")).clusters["cluster_id"].tolist() == [own]


@pytest.mark.slow
def test_a_list_of_one_table_keeps_its_ids_when_others_join_it(tmp_path):
    before = verl_puer.dedupe(TABLES[2], out=tmp_path, overrides=QUICK).clusters
    settings = [*QUICK, "cardinality=one-to-one", "rules.always=l.email = r.email", "rules.never=l.phone <> r.phone"]
    after = verl_puer.resolve(TABLES, out=tmp_path, overrides=settings)
    both = before.merge(after.clusters.query("table == 'events'"), on="id")
    assert (both["cluster_id_x"] == both["cluster_id_y"]).mean() > 0.8
    assert after.evaluate(entities=tmp_path / "clusters.csv").actual == len(after.matches)


def test_match_given_three_tables_points_to_resolve(puer, tmp_path):
    assert "`puer resolve` takes any number" in puer("match", *TABLES, "--out", tmp_path).err


def test_ids_given_as_integers_merge_without_a_cast(tmp_path):
    table = duplicates(60).left.assign(id=lambda rows: 10 * rows.index + 7)
    verl_puer.dedupe(table, out=tmp_path, overrides=QUICK)
    run = verl_puer.load(tmp_path)
    assert len(run.matches.merge(table, left_on="left_id", right_on="id")) == len(run.matches) > 0
    assert len(run.clusters.merge(table)) == len(table)
    assert run.joined.merge(table, left_on="right_id", right_on="id").eval("right_last == last").all()
    assert run.predict(table[:1].assign(id=1))["left_id"].unique().tolist() == [1]
