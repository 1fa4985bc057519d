import numpy as np
import pandas as pd
import pytest

from verl_puer.config.core import TablesConfig
from verl_puer.errors import ConfigError
from verl_puer.readers.load import load_inputs
from verl_puer.readers.stacking import load_stacked
from verl_puer.report.golden import Merger

COLUMNS = ["id", "name", "phone", "seen"]
TABLES = {
    "crm": [
        ["1", "Ann Lee", "unknown", "25/03/2024 14:30"],
        ["2", "ANN  LEE", "Unknown", "02/01/2020"],
        ["3", "Bob", "tbc", ""],
    ],
    "shop": [["1", "Annabel Lee", "555 0101", "2023-12-31"], ["2", "A.", "N/A", "2024-04-01"]],
}
INPUTS = load_stacked(
    {name: pd.DataFrame(rows, columns=COLUMNS) for name, rows in TABLES.items()}, None, TablesConfig()
)
IDS = np.array([2 if key == "crm:3" else 1 for key in INPUTS.tables[0].keys])


def merged(**choices):
    return Merger(INPUTS, choices).merge(IDS)


def test_a_field_takes_its_most_supported_value_and_a_placeholder_only_if_there_is_no_other():
    golden = merged()
    assert golden.records.iloc[:, :3].to_numpy().tolist() == [[1, "ANN  LEE", "555 0101"], [2, "Bob", "tbc"]]
    assert golden.sources["phone"].tolist() == ["shop:1", "crm:3"] and golden.sources["seen"][1] == ""


@pytest.mark.parametrize(
    ("choice", "value", "source"),
    [
        ("longest", "Annabel Lee", "shop:1"),
        ("newest:seen", "A.", "shop:2"),
        ("source:shop,crm", "Annabel Lee", "shop:1"),
        ("all", "ANN  LEE | Annabel Lee | A.", "crm:2 | shop:1 | shop:2"),
    ],
)
def test_a_setting_chooses_the_value(choice, value, source):
    golden = merged(name=choice)
    assert (golden.records["name"][0], golden.sources["name"][0]) == (value, source)


def test_a_preferred_table_does_not_give_its_placeholder():
    assert merged(phone="source:crm").records["phone"][0] == "555 0101"


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"nmae": "longest"}, "no field 'nmae'"),
        ({"name": "best"}, "must be common, longest"),
        ({"name": "newest:phone"}, "no sure date"),
        ({"name": "source:erp"}, "no table 'erp'"),
    ],
)
def test_a_bad_choice_is_refused(choices, message):
    with pytest.raises(ConfigError, match=message):
        merged(**choices)


def test_after_match_no_column_is_lost_and_aligned_ones_are_one_field():
    left = pd.DataFrame({"id": ["a", "b"], "first": ["Ann", "Bob"], "last": ["Lee", "Ray"], "tel": ["", "555"]})
    right = pd.DataFrame({"id": ["a"], "who": ["Ann Lee"], "phone": ["777"], "cluster_id": ["x"]})
    inputs = load_inputs(left, right, None, TablesConfig(align=["first=who", "last=who", "tel=phone"]))
    golden = Merger(inputs, {}).merge(np.array([1 + (id_ == "b") for table in inputs.tables for id_ in table.ids]))
    expected = {"cluster_id": 1, "first": "Ann", "last": "Lee", "tel": "777", "who": "Ann Lee", "cluster_id (2)": "x"}
    assert golden.records.iloc[0].to_dict() == expected and golden.sources["tel"].tolist() == ["right:a", "left:b"]
