"""Rebuilds the pretrained Matcher, from the training sets and from generated tables. It reads no benchmark.

usage: python pretraining/train.py $PUER_DATA_DIR/training
"""

import sys
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from generate import generate

from verl_puer.blocker import FusedBlocker
from verl_puer.compact.pretrained import FIELD_TREES, LINE_TREES, plain_name
from verl_puer.config.blocker import BlockerConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Pairs
from verl_puer.data.table import Table
from verl_puer.features.comparisons import compare
from verl_puer.features.pooled import Profile
from verl_puer.features.store import FeatureStore
from verl_puer.readers.alignment import align

GENERATED_TABLES = {"people": 40, "firms": 8, "products": 16, "citations": 21}
GENERATED_ROWS, PAIRS_PER_TABLE = (500, 1000, 2500), 3000
# The first words of a description stand in for what a shop adds to its titles.
DESCRIPTION_WORDS = 8
SETTINGS = {"objective": "binary", "learning_rate": 0.1, "num_leaves": 31, "feature_fraction": 0.3, "lambda_l2": 20}
SETTINGS |= {"min_data_in_leaf": 100, "max_bin": 63, "verbose": -1, "num_threads": 1}


def read(file):
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def table(name, frame):
    columns = {
        name: list(cells) for name, cells in frame.items() if name not in ("id", "entity") and cells.ne("").any()
    }
    return Table.of(name, list(frame.get("id", frame.index.astype(str))), columns)


def aligned(left, right, matches):
    store = FeatureStore(Link(left, right))
    return FeatureStore(replace(store.link, alignment=align(store, matches.sample(50, seed=0), None)), store.sides)


def features(store, pairs):
    return Profile.of(store).pool(compare(store, pairs, store.vocabulary()))


def as_line(frame):
    return frame.agg(" ".join, axis=1).str.strip()


def labelled_pairs(folder, line=None, swapped=False):
    """Return a set's features and labels. `line` turns a table's records into one line of text each."""
    frames, listed = [read(folder / f"table{side}.csv") for side in "AB"], read(folder / "pairs.csv")
    if line:
        frames = [frame[["id"]].assign(line=line(frame)) for frame in frames]
    tables = list(map(table, "ab", frames))
    rows = [list(map(own.row_of, listed[ids])) for own, ids in zip(tables, ("ltable_id", "rtable_id"), strict=True)]
    if swapped:
        tables, rows = tables[::-1], rows[::-1]
    pairs, is_match = Pairs.at(*rows), listed["label"].eq("1").to_numpy()
    return features(aligned(*tables, pairs[is_match]), pairs), is_match


def blocked_pairs(frame, neighbors, count):
    """Return the features and labels of some of the candidates in a table that has each row's `entity`."""
    frame = frame.sample(frac=1, random_state=0)
    rows, entity = table("table", frame), pd.factorize(frame["entity"])[0]
    numbered = pd.DataFrame({"entity": entity, "row": range(len(entity))})
    matches = numbered.merge(numbered, on="entity").query("row_x < row_y")
    store = aligned(rows, rows, Pairs.at(matches["row_x"], matches["row_y"]))
    pairs = FusedBlocker(BlockerConfig(neighbors=neighbors)).retrieve(None, store).sample(count, seed=0)
    return features(store, pairs), entity[pairs.left] == entity[pairs.right]


def direction(name):
    """More agreement never speaks against a match, which helps the trees on tables unlike these."""
    if any(word in name for word in ("conflict", "differing", "lacking", "alone")):
        return -1
    return 0 if name.endswith(("nearly equal", "nested")) else 1


def train(weighted_parts, settings, rounds, file):
    """`weighted_parts` holds a weight, then features and their labels."""
    names = weighted_parts[0][1].names
    values = np.vstack([part.select(names) for _, part, _ in weighted_parts])
    labels = np.concatenate([is_match for _, _, is_match in weighted_parts])
    weights = np.concatenate([np.full(len(is_match), weight) for weight, _, is_match in weighted_parts])
    data = lightgbm.Dataset(values, labels, weight=weights, feature_name=list(map(plain_name, names)))
    lightgbm.train(SETTINGS | settings, data, rounds).save_model(file)
    print(f"Trained on {len(labels):,} pairs and {len(names)} features. Wrote {file}.")


def train_on_fields(data):
    people = read(data / "febrl2/table.csv").merge(read(data / "febrl2/entities.csv")[["id", "entity"]])
    real = [labelled_pairs(data / name) for name in ("wdc-products", "companies", "games", "albums")]
    real += [labelled_pairs(data / "wdc-products", lambda frame: as_line(frame[["brand", "title"]]))]
    real += [blocked_pairs(people, 10, 12_000)]
    generated = [
        blocked_pairs(generate(domain, seed, GENERATED_ROWS[seed % len(GENERATED_ROWS)]), 12, PAIRS_PER_TABLE)
        for domain, count in GENERATED_TABLES.items()
        for seed in range(count)
    ]
    directions = {"monotone_constraints": list(map(direction, real[0][0].names))}
    train([(3, *part) for part in real] + [(1, *part) for part in generated], directions, 120, FIELD_TREES)


def train_on_lines(data):
    def title(frame):
        return frame["title"]

    def described(frame):
        return frame["title"] + " " + frame["description"].str.split().str[:DESCRIPTION_WORDS].str.join(" ")

    def first_fields(frame):
        return as_line(frame.iloc[:, 1:4])

    ways = (title, False), (title, True), (described, False)
    parts = [(0.4, *labelled_pairs(data / "wdc-products", *way)) for way in ways]
    parts += [(0.2, *labelled_pairs(data / name, first_fields)) for name in ("companies", "games", "albums")]
    for frame in (generate(domain, seed, 1000) for domain in GENERATED_TABLES for seed in range(3)):
        lines = frame[["entity"]].assign(line=as_line(frame.drop(columns="entity")))
        parts.append((0.05, *blocked_pairs(lines, 12, PAIRS_PER_TABLE)))
    train(parts, {"num_leaves": 15, "min_data_in_leaf": 40}, 200, LINE_TREES)


if __name__ == "__main__":
    train_on_fields(Path(sys.argv[1]))
    train_on_lines(Path(sys.argv[1]))
