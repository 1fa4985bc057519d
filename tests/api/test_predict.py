"""New rows, and explanations."""

import pandas as pd
import pytest

from tests.conftest import EXAMPLE, match, pairs, read
from tests.synthetic import make
from verl_puer.errors import InputError

TASK = make("people", 700)
NEW_LEFT = TASK.left[~TASK.left["ref"].isin(TASK.known["left"])][::3]
NEW_RIGHT = TASK.right[~TASK.right["Key"].isin(TASK.known["right"])][::3]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return match(
        tmp_path_factory.mktemp("part"), TASK.left.drop(NEW_LEFT.index), TASK.right.drop(NEW_RIGHT.index), TASK.known
    )


@pytest.mark.parametrize(("left", "right"), [(NEW_LEFT, None), (None, NEW_RIGHT), (NEW_LEFT, NEW_RIGHT)])
def test_new_rows_on_either_side_or_both_find_their_matches(run, left, right):
    lefts, rights = (
        set(stored.ids if new is None else new.iloc[:, 0])
        for new, stored in zip((left, right), run.link.tables, strict=True)
    )
    gold, found = {(a, b) for a, b in pairs(TASK.gold) if a in lefts and b in rights}, pairs(run.predict(left, right))
    assert len(gold) > 20 and 2 * len(gold & found) / (len(gold) + len(found)) > 0.93


@pytest.mark.parametrize(("side", "rows"), [("left", NEW_LEFT), ("right", NEW_RIGHT)])
def test_a_new_row_gets_the_same_answer_alone(run, side, rows):
    together = run.predict(**{side: rows.tail(12)})
    alone = pd.concat([run.predict(**{side: rows.tail(12)[at : at + 1]}) for at in range(12)])
    assert len(together) and sorted(alone.to_numpy().tolist()) == sorted(together.to_numpy().tolist())


def test_a_new_file_may_spell_its_dates_and_order_its_columns_otherwise(run):
    respelled = NEW_LEFT.assign(dob=pd.to_datetime(NEW_LEFT["dob"]).dt.strftime("%m/%d/%Y"), extra="x")
    assert run.predict(respelled.iloc[:, ::-1].rename(columns=str.upper)).equals(run.predict(NEW_LEFT))
    with pytest.raises(InputError, match="no column 'dob'"):
        run.predict(NEW_LEFT.drop(columns="dob"))


def test_rows_that_were_in_the_run_get_the_same_answers_under_any_id(run_copy):
    left = read(EXAMPLE.left)
    assert run_copy.predict(EXAMPLE.left, EXAMPLE.right).equals(run_copy.matches)
    renamed = run_copy.predict(left.assign(id=left["id"] + "!"))
    assert renamed.assign(left_id=renamed["left_id"].str[:-1]).equals(run_copy.matches)


def test_an_edited_row_does_not_compete_with_its_earlier_version(example_run):
    left = read(EXAMPLE.left)
    found = pairs(example_run.predict(left.assign(title=left["title"] + " new")))
    assert len(found & pairs(example_run.matches)) > 0.95 * len(example_run.matches)


def test_a_blank_or_unheard_of_row_matches_nothing(example_run):
    rows = pd.DataFrame({"id": ["blank", "odd"], "title": ["", "茶壶"], "brand": "", "price": ""})
    found = example_run.predict(rows)
    assert found.empty and list(found.columns) == list(example_run.matches.columns)


def test_an_explanation_credits_the_fields_that_agree_and_blames_those_that_differ(run):
    left_id, right_id, probability, _ = run.matches.query("source == 'predicted'").iloc[0]
    why = run.explain(left_id, right_id)
    assert why.match and why.compared and why.probability == pytest.approx(probability, abs=1e-4)
    assert why.fields["contribution"].dropna().min() > 0
    # Members of a household share all but their first name and their birthday.
    people = TASK.left.drop(NEW_LEFT.index).set_index("ref")
    homes, born = people.groupby(["last", "street"]).groups, run.link.right.columns["Born"]
    housemate, right_id = next(
        (other, b)
        for a, b in sorted(pairs(run.matches))
        for other in homes[tuple(people.loc[a, ["last", "street"]])].drop(a)
        if people.loc[other, "dob"] and born[run.link.right.row_of(b)]
    )
    why = run.explain(housemate, right_id)
    contribution = why.fields.set_index("right_column")["contribution"]
    assert not why.match and contribution["Born"] < 0 < contribution["Address"]
    assert why.rivals.query("match and right_id == @right_id").size


def test_the_command_says_when_a_pair_was_never_compared_or_is_known(puer, hostile_run):
    left_id, right_id = hostile_run.link.left.ids[0], "odder"
    assert "never compared" in puer("explain", hostile_run.folder, left_id, right_id).out
    printed = puer("explain", hostile_run.folder, "odd", "odder").out
    assert "You marked it as a match" in printed and "The Blocker missed it" in printed and "Чайник" in printed
    escape = hostile_run.inputs.as_read["left"].cells.query("`<i>note</i>`.str.startswith('\x1b')")["id"].iloc[0]
    assert "\x1b" not in puer("explain", hostile_run.folder, escape, "odder").out
    missing = puer("explain", hostile_run.folder, "-1", "odder")
    assert missing.status == 2 and "'-1' is not in the run's left table" in missing.err
