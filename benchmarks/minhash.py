"""Sets MinHash LSH against the sparse search: the share of true matches that each finds, and at what cost.

usage: python benchmarks/minhash.py LEFT RIGHT GOLD

Both read the same n-grams, and search the whole right table for the left rows of 20,000 matches.
"""

import sys
import time

import numpy as np
import pandas as pd

from verl_puer.blocker.sparse import SparseSearch
from verl_puer.data.pairs import LEFT, Pairs
from verl_puer.parallel.workers import Workers
from verl_puer.readers.load import load_inputs

PROBES, K, HASHES, BAND_SIZES, MAX_BUCKET = 20_000, 20, 96, (2, 3, 4), 100


def signatures(terms):
    """Return, for each of the hash functions, each row's least hash."""
    hashed = pd.util.hash_array(terms.indices.astype(np.int64)).astype(np.uint32)
    factors = np.random.default_rng(0).integers(2**32, size=HASHES, dtype=np.uint32) | 1
    return np.array([np.minimum.reduceat(hashed * factor, terms.indptr[:-1]) for factor in factors])


def sharing_a_band(asked, rows, others, size):
    found = []
    for start in range(0, HASHES, size):
        left, right = (
            pd.util.hash_pandas_object(pd.DataFrame(own[start : start + size].T), index=False).rename("bucket")
            for own in (asked, others)
        )
        right = right[right.isin(left)]
        right = right[right.groupby(right).transform("size") <= MAX_BUCKET]
        both = left.reset_index().merge(right.reset_index(), on="bucket")
        found.append(Pairs.at(rows[both["index_x"]], both["index_y"]))
    return Pairs.in_order(*found)


def report(name, found, seconds):
    recall, each = 100 * gold.isin(found).mean(), len(found) / len(rows)
    print(f"{name}: {recall:.2f}% in {each:.0f} candidates a row, {seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    task = load_inputs(*sys.argv[1:]).task
    gold, store = task.given.sample(PROBES, seed=0), task.store
    rows, started = np.unique(gold.left), time.process_time()
    found = SparseSearch(store, store.vocabulary(), Workers(cores=1)).nearest(LEFT, rows, K)
    report("The sparse search", found, time.process_time() - started)
    left, right = (table.terms(table.all_columns, "grams") for table in store.sides)
    started = time.process_time()
    asked, others = signatures(left[rows]), signatures(right)
    hashing = time.process_time() - started
    for size in BAND_SIZES:
        started = time.process_time()
        found = sharing_a_band(asked, rows, others, size)
        report(f"{HASHES // size} bands of {size}", found, hashing + time.process_time() - started)
