import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import ROOT, read
from verl_puer.data.table import Table
from verl_puer.entities.ids import Entities, inherited
from verl_puer.entities.versions import RowChanges


def follow(earlier, groups, successors):
    return inherited(np.array(groups), np.arange(len(groups)), earlier, np.array(successors))


def test_each_kind_of_change_is_listed():
    earlier = Entities(np.array([1, 1, 2, 3, 3, 3, 4, 5, 5, 5, 6, 6]), next_id=9)
    now = follow(earlier, [0, 0, 0, 1, 1, 2, 3, 3, 4, 4, 4, 5], [0, 1, 2, 3, 4, 5, -1, 6, 7, 8, 9, 10])
    assert now.ids.tolist() == [1, 1, 1, 3, 3, 9, 5, 5, 6, 6, 6, 10] and now.next_id == 11
    assert now.changes.to_csv(index=False).split() == [
        "cluster_id,change,to_cluster_id,rows",
        *("2,merged,1,1", "3,split,9,1", "4,retired,,1", "5,moved,6,1", "10,created,,1"),
    ]


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=8), min_size=2, max_size=6))
def test_ids_name_the_groups_and_a_retired_one_never_returns(months):
    entities, retired = Entities(np.zeros(0, np.int64), 1), set()
    for groups in months:
        before = set(entities.ids.tolist())
        successors = np.arange(len(entities.ids))
        entities = follow(entities, groups, np.where(successors < len(groups), successors, -1))
        now = set(entities.ids.tolist())
        assert len(now) == len(set(groups)) == len(set(zip(groups, entities.ids, strict=True))) and not now & retired
        assert set(entities.changes.query("change in ('merged', 'retired')")["cluster_id"]) == before - now
        retired |= before - now
        again = follow(entities, groups, np.arange(len(groups)))
        assert (again.ids == entities.ids).all() and again.changes.empty


CRM = read(ROOT / "examples/customers/crm.csv")


def changes(now, numbered=False):
    earlier, now = (Table.of("crm", list(rows["id"]), rows.drop(columns="id").to_dict("list")) for rows in (CRM, now))
    return RowChanges.between(earlier, now, numbered=numbered)


def test_a_row_is_followed_by_its_id_unless_that_names_someone_else():
    moved = changes(CRM.assign(phone="0113 496 0000", town="Ely", updated="2026-01-01"))
    assert moved.counts() == {"added": 0, "edited": len(CRM), "deleted": 0}
    half = len(CRM) // 2
    strangers = CRM[half : 2 * half].assign(id=list(CRM["id"][:half]), town="Ely")
    assert (changes(strangers).successors[:half] < 0).mean() > 0.9


@pytest.mark.parametrize("numbered", [False, True])
def test_renumbered_rows_are_followed_by_their_cells(numbered):
    found = changes(CRM[1:].assign(id=list(CRM["id"][:-1])), numbered)
    assert found.successors.tolist() == list(range(-1, len(CRM) - 1)) and not found.is_edited.any()


def test_without_ids_an_edited_row_is_found_by_its_likeness():
    now = CRM[3:].copy()
    now.loc[50, "phone"] = "07700 900000"
    found = changes(now, numbered=True)
    assert found.successors[50] == 47 and found.counts() == {"added": 0, "edited": 1, "deleted": 3}
