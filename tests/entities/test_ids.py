import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import table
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


def test_a_row_is_followed_by_its_id_unless_that_names_something_else():
    earlier = table(name_=["Ann Lee, Leeds", "Bob Ray, York", "Cyd Fox, Hull"])
    changes = RowChanges.between(earlier, table(name_=["Ann Leigh, Leeds", "Bob Ray, York", "Wu Ming"]), numbered=False)
    assert changes.successors.tolist() == [0, 1, -1] and changes.changed_rows.tolist() == [0, 2]
    assert changes.counts() == {"added": 1, "edited": 1, "deleted": 1}


def test_numbered_rows_are_followed_by_their_cells():
    earlier, now = table(who=["Ann Lee", "Ann Lea", "Bob Ray", "Bob Ray"]), table(who=["Ann Lea", "Bob Ray", "Bob Ray"])
    assert RowChanges.between(earlier, now, numbered=True).successors.tolist() == [-1, 0, 1, 2]
