"""Matches one set with another tool, set up as its documentation suggests and not tuned, and prints its figures.

usage: peers.py pyjedai|splink SET_FOLDER
"""

import json
import resource
import sys
from collections import Counter
from pathlib import Path

import pandas as pd


def by_pyjedai(left, right, known):
    """Uses no labels."""
    import ray
    from pyjedai.block_building import StandardBlocking
    from pyjedai.block_cleaning import BlockFiltering
    from pyjedai.clustering import UniqueMappingClustering
    from pyjedai.comparison_cleaning import WeightedEdgePruning
    from pyjedai.datamodel import Data
    from pyjedai.matching import EntityMatching

    # pyJedAI would start Ray with its defaults, which contact outside addresses. Now it would fail instead.
    del ray.init
    data = Data(dataset_1=left, id_column_name_1="id", dataset_2=right, id_column_name_2="id")
    blocking, quiet = StandardBlocking(), {"tqdm_disable": True}
    blocking.disable_ray = True
    blocks = BlockFiltering(ratio=0.9).process(blocking.build_blocks(data, **quiet), data, **quiet)
    pairs = WeightedEdgePruning(weighting_scheme="EJS").process(blocks, data, **quiet)
    matching = EntityMatching(metric="cosine", tokenizer="char_tokenizer", vectorizer="tfidf", qgram=3)
    clusters = UniqueMappingClustering().process(matching.predict(pairs, data, **quiet), data, 0.17)
    return {(left["id"][min(rows)], right["id"][max(rows) - len(left)]) for rows in clusters if len(rows) == 2}


def by_splink(left, right, known):
    """Blocks on the three rarest words of the first column, and takes m and the cut-off from the known pairs."""
    import splink.comparison_level_library as levels
    import splink.comparison_library as comparisons
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    title, *others = left.columns[1:]
    left, right = (table.replace({title: r"[^\w ]"}, "", regex=True) for table in (left, right))
    counts = Counter(word for table in (left, right) for text in table[title] for word in set(text.split()))
    tables = []
    for name, table in ("a", left), ("b", right):
        words = [sorted(set(text.split()), key=lambda word: (counts[word], word)) for text in table[title]]
        table = table.mask(table == "").assign(words=words, rare=[some[:3] for some in words], source_dataset=name)
        tables.append(table.rename(columns={"id": "unique_id"}))
    jaccard = "len(list_intersect(words_l, words_r)) / len(list_distinct(list_concat(words_l, words_r)))"
    overlap = [levels.CustomLevel(f"{jaccard} >= {least}") for least in (0.8, 0.6, 0.45, 0.3, 0.15)]
    settings = SettingsCreator(
        link_type="link_only",
        probability_two_random_records_match=1 / max(len(left), len(right)),
        blocking_rules_to_generate_predictions=[block_on("rare", arrays_to_explode=["rare"])],
        comparisons=[
            comparisons.CustomComparison([levels.NullLevel("words"), *overlap, levels.ElseLevel()], "words"),
            comparisons.ArrayIntersectAtSizes("rare", [2, 1]),
            *(comparisons.JaroWinklerAtThresholds(name, [0.9, 0.7]) for name in others),
        ],
    )
    database = DuckDBAPI()
    linker = Linker([database.register(table) for table in tables], settings, log_level="ERROR")
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    labels = known.set_axis(["unique_id_l", "unique_id_r"], axis=1).assign(source_dataset_l="a", source_dataset_r="b")
    linker.training.estimate_m_from_pairwise_labels(linker.table_management.register_table(labels, "labels"))
    predictions = linker.inference.predict()
    # A cut at 0.5 rejects most matches between product titles.
    cutoff = predictions.as_pandas_dataframe().merge(labels)["match_probability"].quantile(0.05)
    clusters = linker.clustering.cluster_using_single_best_links(predictions, ["a", "b"], cutoff)
    rows = clusters.as_pandas_dataframe().pivot(index="cluster_id", columns="source_dataset", values="unique_id")
    return pairs_of(rows.dropna())


def pairs_of(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


def f1(predicted, actual):
    return round(200 * len(predicted & actual) / (len(predicted) + len(actual)), 1)


def main(tool, folder):
    left, right, known, test, gold = (
        pd.read_csv(folder / f"{name}.csv", dtype=object, keep_default_na=False)
        for name in ("tableA", "tableB", "known-0", "test", "matches")
    )
    found = {"pyjedai": by_pyjedai, "splink": by_splink}[tool](left, right, known)
    used, given = resource.getrusage(resource.RUSAGE_SELF), pairs_of(known)
    figures = {
        "pair F1": f1(found & pairs_of(test), pairs_of(test[test["label"] == "1"])),
        "table F1": f1(found - given, pairs_of(gold) - given),
        "CPU s": round(used.ru_utime + used.ru_stime, 1),
        "GB": round(used.ru_maxrss / 1e6, 1),
    }
    print(json.dumps({"tool": tool, "set": folder.name, **figures}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
