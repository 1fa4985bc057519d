import re

import duckdb
import pytest

import verl_puer
from tests.conftest import EXAMPLE, pairs


def f1_in_duckdb(conditions, run, left, right, id_column, one_table, as_text):
    """Run the rules as a user would, on the files."""
    tables = [
        f"read_csv('{file}', all_varchar={as_text}, types={{'{own}': 'TEXT'}})"
        for file, own in zip((left, right), id_column, strict=True)
    ]
    query = f"SELECT l.{id_column[0]}, r.{id_column[1]} FROM {tables[0]} l JOIN {tables[1]} r ON"
    found = {pair for condition in conditions for pair in duckdb.sql(f"{query} {condition}").fetchall()}
    matches = pairs(run.matches)
    if one_table:
        found, matches = ({frozenset(pair) for pair in own if pair[0] != pair[1]} for own in (found, matches))
    return 2 * len(found & matches) / (len(found) + len(matches))


def test_the_printed_rules_run_in_duckdb_and_give_the_printed_f1(example_run, puer):
    printed = puer("rules", example_run.folder).out.split("\n\n")[0]
    conditions = [line for line in printed.splitlines() if not line.startswith("--")]
    ids = example_run.summary["decisions"]["id_columns"]
    f1 = f1_in_duckdb(conditions, example_run, EXAMPLE.left, EXAMPLE.right, ids, one_table=False, as_text=True)
    assert 0 < len(conditions) <= 8 and float(re.search(r"F1 (\d+\.\d)", printed)[1]) == pytest.approx(
        100 * f1, abs=0.06
    )


@pytest.mark.slow
@pytest.mark.parametrize("files", [["entities/fake-1000/table.csv"], ["dblp-acm/tableA.csv", "dblp-acm/tableB.csv"]])
def test_they_reproduce_a_run_whichever_types_are_loaded_and_can_be_pasted_into_always(data, tmp_path, files):
    files = [data / file for file in files]
    run = (verl_puer.dedupe if len(files) == 1 else verl_puer.match)(*files, out=tmp_path)
    learned = run.rules()
    for as_text in True, False:
        f1 = f1_in_duckdb(learned.rules["condition"], run, files[0], files[-1], ["id", "id"], len(files) == 1, as_text)
        print(f"F1 {100 * f1:.1f} with {len(learned.rules)} rules; keys cover {100 * learned.keys_coverage:.1f}")
        assert f1 > 0.9
    assert learned.keys_coverage > 0.95
    ruled = run.update(files, overrides=[f"rules.always={learned.rules['condition'][0]}"])
    assert (ruled.matches["source"] == "rule").sum() >= learned.rules["coverage"][0] * len(run.matches)
