"""Measures how many true matches each approximate search keeps, against the exact one.

usage: python benchmarks/approximations.py sparse|dense LEFT RIGHT GOLD

Both count the gold pairs among a left row's 20 nearest. `sparse` probes 1,000 of the pairs, since its exact search
takes a whole pass over the right table for each row. `dense` embeds both tables with the `thorough` preset's encoder.
"""

import sys
import time

import numpy as np

from verl_puer.blocker import dense
from verl_puer.blocker.sparse import SURPLUS, SparseSearch
from verl_puer.config.load import load_config
from verl_puer.data.pairs import Pairs
from verl_puer.features.text import serialise
from verl_puer.readers.load import load_inputs

K, PROBES = 20, 1000


def sparse_recalls(task):
    gold, size = task.given.sample(PROBES, seed=0), len(task.link.right)
    search = SparseSearch(task.store, task.store.vocabulary())
    own, ahead = search.similarity(gold), np.zeros(len(gold))
    for at, row in enumerate(gold.left):
        ahead[at] = (search.similarity(Pairs(np.full(size, row), np.arange(size))) > own[at] + 1e-5).sum()
    yield "exact", (ahead < K).mean()
    yield "pruned", (search.ranks(gold, SURPLUS * K) <= K).mean()
    yield "pruned, with the shorter search after a sample", (search.ranks(gold, K) <= K).mean()


def dense_recalls(task):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(load_config("thorough").blocker.encoder)
    left, right = (
        encoder.encode([serialise(table.record(row)) for row in range(len(table))], normalize_embeddings=True)
        for table in task.link.tables
    )
    for name, threshold in ("exact", np.inf), ("approximate", 0):
        dense.APPROXIMATE_FROM, started = threshold, time.process_time()
        found = Pairs.at(*dense.nearest(left, right, K))
        yield f"{name} ({time.process_time() - started:.1f} CPU s)", task.given.isin(found).mean()


if __name__ == "__main__":
    kind, *files = sys.argv[1:]
    for name, recall in {"sparse": sparse_recalls, "dense": dense_recalls}[kind](load_inputs(*files).task):
        print(f"{name}: {100 * recall:.2f}", flush=True)
