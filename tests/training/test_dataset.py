"""A dataset of several links: two tables that are matched with each other, and each deduplicated."""

from itertools import combinations, combinations_with_replacement

import pandas as pd
import pytest

from tests.synthetic import duplicates
from verl_puer.api.fit import fit
from verl_puer.api.roles import build_roles
from verl_puer.config.load import load_config
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Origin, Pairs
from verl_puer.data.table import Table
from verl_puer.entities.clusters import cluster
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.inputs import AsRead, Inputs, Task
from verl_puer.store.inputs import load_saved_inputs
from verl_puer.store.results import load_result


@pytest.mark.slow
def test_three_tables_with_duplicates_within_and_between_them_give_one_set_of_entities(tmp_path):
    people = duplicates(400, copies=(1, 2, 3))
    frames = {name: people.left[start::3].reset_index(drop=True) for start, name in enumerate("abc")}
    tables = [
        Table.of(name, list(frame["id"]), frame.drop(columns="id").to_dict("list")) for name, frame in frames.items()
    ]
    gold, shared, tasks = set(map(frozenset, people.gold.to_numpy())), list(map(TableFeatures, tables)), []
    for left, right in combinations_with_replacement(tables, 2):
        link = Link(left, right, tuple((name, name) for name in left.columns))
        ends = [(left.row_of(a), right.row_of(b)) for pair in people.gold.to_numpy() for a, b in (pair, pair[::-1])]
        known = link.distinct(Pairs.at(*zip(*(pair for pair in ends if None not in pair), strict=True))).sample(25, 0)
        tasks.append(Task(FeatureStore(link, shared), Labels.of(known, True, Origin.KNOWN)))
    inputs = Inputs(tables, {name: AsRead(name, "id", {}, frame) for name, frame in frames.items()}, tasks)

    stages, folders = fit(inputs, load_config("compact", ["workflow.rounds=2"]), build_roles, tmp_path)
    stored = load_saved_inputs(tmp_path / stages.done[0]["folder"])
    assert [task.link.within_one_table for task in stored.tasks] == [True, False, False, True, False, True]
    numbers = cluster(stored, [load_result(folder, tmp_path).matches for folder in folders], neighbors=20)
    entities = pd.Series([id_ for table in stored.tables for id_ in table.ids]).groupby(numbers)
    found = {frozenset(pair) for _, members in entities for pair in combinations(members, 2)}
    assert 2 * len(found & gold) / (len(found) + len(gold)) > 0.93
