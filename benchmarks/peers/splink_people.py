"""Deduplicates a table of people with Splink, and prints its entity F1 at the best of a few cut-offs.

usage: splink_people.py SET_FOLDER CORES

The settings for historical-50k and fake-1000 follow Splink's own examples for them, but fake-1000 is blocked more
widely, which suits it better. The tables of benchmarks/people.py are blocked more narrowly, as large ones must be.
"""

import json
import resource
import sys
import time
from pathlib import Path

import duckdb
import pandas as pd
import splink.comparison_library as library
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

CUTOFF, OTHER_CUTOFFS = 0.95, (0.5, 0.8)


def plan(columns):
    """Return the comparisons, and the blocks that predict, that hold sure matches, and that train."""
    born = library.DateOfBirthComparison("dob", input_is_string=True)
    by_frequency = [name for name in ("city", "birth_place", "occupation") if name in columns]
    exact = [library.ExactMatch(name).configure(term_frequency_adjustments=True) for name in by_frequency]
    if "email" in columns:
        names = [library.NameComparison(name) for name in ("first_name", "surname")]
        blocks = [["first_name"], ["surname"], ["dob"], ["email"]]
        return (
            [*names, born, *exact, library.EmailComparison("email")],
            blocks,
            [["email"]],
            [["first_name", "surname"], ["dob"]],
        )
    code = next(name for name in columns if name.startswith("postcode"))
    area = f"substr({code},1,3)"
    names = library.ForenameSurnameComparison("first_name", "surname", forename_surname_concat_col_name="both_names")
    comparisons = [names, born, library.PostcodeComparison(code), *exact]
    blocks = [[one, other] for one in ("dob", code, area) for other in ("first_name", "surname")]
    blocks += [["dob", "birth_place"], ["dob", area]]
    sure = [["first_name", "surname", "dob"], ["dob", code]]
    if code == "postcode":
        blocks += [[code], ["first_name", "surname", "birth_place", "occupation"]]
        return [*comparisons, library.ExactMatch("gender")], blocks, sure, [[code], ["dob", "birth_place"]]
    blocks += [["substr(first_name,1,3)", "substr(surname,1,4)"]]
    blocks += [["substr(first_name,1,2)", "substr(surname,1,2)", "substr(dob,1,4)"]]
    sure += [["substr(first_name,1,2)", "surname", f"substr({code},1,2)"]]
    return comparisons, blocks, sure, [["first_name", "surname"], ["dob"]]


def entity_f1(clusters, entities):
    both = clusters.merge(entities, on="id")

    def pairs(*names):
        sizes = both.groupby(list(names)).size()
        return (sizes * (sizes - 1) // 2).sum()

    return round(200 * pairs("cluster_id", "entity") / (pairs("cluster_id") + pairs("entity")), 1)


def main(folder, cores):
    started = time.monotonic()
    table = pd.read_csv(folder / "table.csv", dtype=str)
    table["both_names"] = table["first_name"] + " " + table["surname"]
    comparisons, *blocks = plan(table.columns)
    predicting, sure, training = ([block_on(*names) for names in kind] for kind in blocks)
    settings = SettingsCreator("dedupe_only", comparisons, predicting, unique_id_column_name="id")
    database = DuckDBAPI(duckdb.connect(config={"threads": cores}))
    linker = Linker(database.register(table), settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match(sure, recall=0.6)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e7 if len(table) > 10_000 else 1e6, seed=0)
    for block in training:
        linker.training.estimate_parameters_using_expectation_maximisation(
            block, estimate_without_term_frequencies=True
        )
    pairs = linker.inference.predict(threshold_match_probability=0.2)

    def clusters(cutoff):
        found = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, threshold_match_probability=cutoff)
        return found.as_pandas_dataframe()[["cluster_id", "id"]]

    found = [clusters(CUTOFF)]
    used, seconds = resource.getrusage(resource.RUSAGE_SELF), time.monotonic() - started
    entities = pd.read_csv(folder / "entities.csv", dtype=str)
    scores = [entity_f1(one, entities) for one in (*found, *map(clusters, OTHER_CUTOFFS))]
    figures = {"entity F1": scores[0], "at the best cut-off": max(scores), "s after imports": round(seconds, 1)}
    figures |= {"CPU s": round(used.ru_utime + used.ru_stime, 1), "GB": round(used.ru_maxrss / 1e6, 1)}
    print(json.dumps({"tool": "splink", "set": folder.name, **figures}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
