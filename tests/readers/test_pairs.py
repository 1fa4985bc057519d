"""Which columns of a file of pairs are taken, and which files are refused."""

import logging
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import ids, pairs, rows, table
from tests.synthetic import duplicates, make
from verl_puer.config.core import TablesConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Origin
from verl_puer.errors import InputError
from verl_puer.readers.known import contradiction
from verl_puer.readers.load import load_inputs, read_pairs

TASK = make("companies", 120)
# Both tables count from 1, so a pair read in the wrong way still names two rows.
LEFT_IDS, RIGHT_IDS = (
    {id_: str(at) for at, id_ in enumerate(frame.iloc[:, 0], 1)} for frame in (TASK.left, TASK.right)
)
LEFT, RIGHT = TASK.left.replace({"ref": LEFT_IDS}), TASK.right.replace({"Key": RIGHT_IDS})
MATCHES = [(LEFT_IDS[left], RIGHT_IDS[right]) for left, right in TASK.known.to_numpy().tolist()]
NON_MATCHES = [(left, right) for (left, _), (_, right) in zip(MATCHES[:4], MATCHES[4:8], strict=True)]


@pytest.fixture
def load(tmp_path):
    def loaded(header, line, more=(), left=LEFT, **settings):
        """`line` is a template, filled with each match."""
        lines = [line.format(*pair, n=at) for at, pair in enumerate(MATCHES)]
        (tmp_path / "known.csv").write_text("\n".join([header, *lines, *more]))
        left.to_csv(tmp_path / "vendors.csv", index=False)
        RIGHT.to_csv(tmp_path / "ledger.csv", index=False)
        files = (tmp_path / f"{name}.csv" for name in ("vendors", "ledger", "known"))
        return load_inputs(*files, TablesConfig(**settings))

    return loaded


def labelled(inputs, label):
    return ids(inputs.task.link, inputs.task.given[inputs.task.given.is_match == label])


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{0},{1}"),
        ("first,second", "{0},{1}"),
        ("right_id,left_id", "{1},{0}"),
        ("Right ID,Left ID", "{1},{0}"),
        ("id_r,id_l", "{1},{0}"),
        ("id2,id1", "{1},{0}"),
        ("Key,ref", "{1},{0}"),
        ("idLedger,vendor_id", "{1},{0}"),
        (",a,b", "{n}7,{0},{1}"),
        (",0,1", "{n},{0},{1}"),
        ("Unnamed: 0,one,other", "{n},{0},{1}"),
        ("#,one,other", "{n},{0},{1}"),
        ("", "{n},{0},{1}"),
        ("", "1,{0},{1}"),
        ("_id,rtable_id,ltable_id,gold", "{n},{1},{0},1"),
        ("left_name,left_id,right_name,right_id", "x{n},{0},y{n},{1}"),
        ("probability,source,left: ref,right: Key", "0.3,predicted,{0},{1}"),
        ("left_id,right_id,checked,comment", "{0},{1},yes,moved house"),
        ("0,1", "{0},{1}"),
        ("duplicate,original,note", "{0},{1},checked"),
        ("left_id,right_id", "{0}.0,{1}.0"),
    ],
)
def test_the_ids_are_found_by_their_names_first(load, header, line):
    inputs = load(header, line)
    assert labelled(inputs, 1) == set(MATCHES) and len(inputs.task.given) == len(MATCHES)


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [
        ("a,b,same", "1", "0"),
        ("a,b,Is Duplicate?", "TRUE", "FALSE"),
        ("a,b,outcome", "Match", "No match"),
        ("a,b,x", "same", "different"),
        ("", "y", "n"),
        ("0,1,2", "True", "False"),
        ("a,b,urgent,label", "no,1", "yes,0"),
        ("a,b,in_stock,is_match", "0,1", "1,0"),
    ],
)
def test_non_matches_stay_non_matches(load, header, yes, no):
    inputs = load(header, "{0},{1}," + yes, [f"{left},{right},{no}" for left, right in NON_MATCHES])
    assert (labelled(inputs, 1), labelled(inputs, 0)) == (set(MATCHES), set(NON_MATCHES))


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("in_stock", "yes", "no"),
        ("gleich", "ja", "nein"),
        ("ok", "x", ""),
        ("verdict", "1", ""),
        ("score", "0.9{n}", "0.12"),
        ("note", "seen {n}", "not a match"),
        ("same", "1", ""),
        ("same", "1", "-1"),
        ("City", "confirmed", "rejected"),
        ("notes", "same firm", "not the same firm"),
        ("checked_by_user", "ok", "bad"),
        ("same_vendor", "1", "0"),
        ("ticked_by", "yes", "no"),
        ("right", "sí", "no"),
        ("confidence", "1{n:02}", "7"),
    ],
)
def test_a_column_that_might_be_the_label_is_named(load, name, usual, other):
    with pytest.raises(InputError, match=f"known.csv.*'{name}'"):
        load(f"a,b,{name}", "{0},{1}," + usual, [f"{left},{right},{other}" for left, right in NON_MATCHES])


def test_what_was_taken_is_said_and_kept(load, caplog):
    caplog.set_level(logging.INFO)
    inputs = load("right,left,same,by", "{1},{0},1,Ann", ["{1},{0},0,Bo".format(*NON_MATCHES[0])])
    taken = (
        f"{len(MATCHES) + 1} pairs, with the left id in 'left' and the right id in 'right'; "
        f"by 'same', {len(MATCHES)} match and 1 do not; not used: 'by'."
    )
    assert taken in caplog.text and inputs.notes == [f"The known pairs: {taken}"]


def test_gold_and_scored_pairs_are_read_by_name_too(load):
    inputs = load("a,b", "{0},{1}")
    asked = pd.DataFrame(MATCHES, columns=["vendor", "ledger"]).iloc[:, ::-1].assign(urgent=["no", "yes"] * 10)
    assert ids(inputs.task.link, read_pairs(asked, inputs, TablesConfig())) == set(MATCHES)


def test_names_that_the_ids_contradict_do_not_swap_them():
    inputs = load_inputs(TASK.left, TASK.right, TASK.known.set_axis(["b", "a"], axis=1))
    assert labelled(inputs, 1) == pairs(TASK.known)


def test_pairs_that_look_random_are_refused(load):
    with pytest.raises(InputError, match=r"no more alike than random pairs\. The two columns look swapped"):
        load("one,other", "{1},{0}")
    renumbered = LEFT.assign(ref=LEFT["ref"].to_numpy()[::-1])
    with pytest.raises(InputError, match=r"no more alike than random pairs.*as they are now"):
        load("a,b", "{0},{1}", left=renumbered)
    assert labelled(load("a,b", "{0},{1}", left=renumbered, check_known=False), 1) == set(MATCHES)


def test_ids_that_became_floats_are_found_and_kept_as_written(load):
    inputs = load("a,b", "{0},{1}", left=LEFT.assign(ref=LEFT["ref"] + ".0"))
    assert labelled(inputs, 1) == {(f"{left}.0", right) for left, right in MATCHES}


def test_a_float_stands_for_no_id_where_two_could_be_meant():
    numbered = replace(table(word="abc"), ids=["9", "9.0", "1.5"])
    assert [numbered.row_of(id_) for id_ in ("9", "9.0", "9.00", "1", "1.50")] == [0, 1, None, None, None]


def test_a_chain_of_matches_around_a_non_match_is_refused_by_its_lines():
    said = [("p1", "p2", 1), ("p7", "p8", 1), ("p3", "p2", 1), ("p1", "p3", 0)]
    with pytest.raises(InputError, match="row 4 says that two records differ, but the matches on row 1, row 3 make"):
        load_inputs(duplicates(20).left, None, pd.DataFrame(said, columns=["a", "b", "label"]))


@given(st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 3)), st.integers(0, 1), min_size=1, max_size=9))
def test_a_contradiction_is_found_exactly_when_matches_link_a_non_match(said):
    def linked(left, right, matches):
        reached = {("left", left)}
        for (a, b), _ in zip(cycle(matches), range(100), strict=False):
            ends = {("left", a), ("right", b)}
            reached |= ends if ends & reached else set()
        return ("right", right) in reached

    labels = Labels.of(rows(list(said)), np.array(list(said.values()), bool), Origin.KNOWN)
    link = Link(table("left", word="abcd"), table("right", word="abcd"))
    found = [list(said)[at] for at in contradiction(link, labels)]
    matches = [pair for pair in said if said[pair]]
    assert bool(found) == any(linked(*pair, matches) for pair in said if not said[pair])
    assert not found or (not said[found[0]] and set(found[1:]) <= set(matches) and linked(*found[0], found[1:]))
