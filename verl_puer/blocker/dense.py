"""The dense search: a sentence encoder, searched with FAISS. Each call runs in its own process, which frees the GPU."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.blocker.contrastive import Triplets, train
from verl_puer.config.blocker import BlockerConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Examples, Floats, Pairs, Rows
from verl_puer.data.table import Table
from verl_puer.errors import ConfigError
from verl_puer.features.store import Views
from verl_puer.features.text import serialise
from verl_puer.features.vectors import CHUNK
from verl_puer.processes import in_own_process

Vectors = NDArray[np.float32]

MAX_GPU_NEIGHBORS = 2048  # a limit of FAISS
# From this many records, they are stored as bytes in cells, and a query reads only the nearest cells.
APPROXIMATE_FROM, PROBED_CELLS = 50_000, 48
# Fewer queries do not repay the training of that index.
MIN_APPROXIMATE_QUERIES = 2000


def fine_tune(
    views: Views, matches: Examples, far: Pairs, earlier: Path | None, out: Path, config: BlockerConfig, seed: int
) -> None:
    """Train the `earlier` encoder on `matches`, or else the one that `config` names, and save it in `out`."""
    courses = [(Triplets.draw(views, matches, far, config, seed), config.epochs)]
    if config.self_supervised and not earlier:
        courses.insert(0, (Triplets.of_records(views[0].link, config.self_supervised, seed), 1))
    in_own_process(_fine_tune, courses, str(earlier or config.encoder), out, config, seed)


def search(
    encoder: Path, link: Link, others: Pairs, neighbors: int, reverse: int, rows: Rows | None = None
) -> tuple[Pairs, Floats]:
    """Return `others` and the encoder's nearest pairs, of the left `rows` or of all, and their cosines."""
    return in_own_process(_search, encoder, link, others, neighbors, reverse, rows)


def similarity(encoder: Path, link: Link, pairs: Pairs) -> Floats:
    """Return each pair's cosine."""
    texts = [serialise(record) for pair in pairs.tuples() for record in link.records(*pair)]
    return in_own_process(_similarity, encoder, texts)


def nearest(queries: Vectors, records: Vectors, count: int) -> tuple[Rows, Rows]:
    """Return the rows of each query and of its `count` nearest records."""
    import faiss

    count = min(count, len(records))
    if count == 0:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    gpus = faiss.get_num_gpus() and count <= MAX_GPU_NEIGHBORS
    if len(records) < APPROXIMATE_FROM or len(queries) < MIN_APPROXIMATE_QUERIES:
        index = faiss.IndexFlatIP(records.shape[1])
        index = faiss.index_cpu_to_all_gpus(index) if gpus else index
    else:
        cells = int(2 * len(records) ** 0.5)
        index = faiss.index_factory(records.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.cp.max_points_per_centroid, index.nprobe = 40, PROBED_CELLS
        index.train(records)
    index.add(records)
    found = index.search(queries, count)[1]
    # FAISS pads a short list with -1.
    return np.nonzero(found >= 0)[0], found[found >= 0]


def _texts(table: Table) -> list[str]:
    return [serialise(table.record(row)) for row in range(len(table))]


def _load(name: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # An encoder's own files could otherwise name another model to fetch, or have a pickle loaded in full.
        return SentenceTransformer(name, local_files_only=Path(name).is_dir(), model_kwargs={"weights_only": True})
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot load the encoder {name}. Check blocker.encoder. {error}") from error


def _embed(encoder: Any, texts: list[str]) -> Vectors:
    rows, distinct = pd.factorize(np.array(texts, object))
    vectors = encoder.encode(list(distinct), normalize_embeddings=True, show_progress_bar=False).astype(np.float32)
    # Two blank records must not agree.
    vectors[distinct == ""] = 0
    return vectors[rows]


def _fine_tune(courses: list[tuple[Triplets, int]], start: str, out: Path, config: BlockerConfig, seed: int) -> None:
    """Train on each set of triplets in turn, for its number of epochs."""
    encoder = _load(start).float()
    encoder.max_seq_length = min(config.max_tokens, encoder.max_seq_length or config.max_tokens)
    for triplets, epochs in courses:
        train(encoder, triplets, epochs, config, seed)
    encoder.save(str(out), create_model_card=False)


def _search(
    path: Path, link: Link, others: Pairs, neighbors: int, reverse: int, rows: Rows | None
) -> tuple[Pairs, Floats]:
    left, right = np.split(_embed(_load(str(path)), _texts(link.left) + _texts(link.right)), [len(link.left)])
    asked = np.arange(len(left)) if rows is None else rows
    places, found = nearest(left[asked], right, neighbors)
    back_right, back_left = nearest(right, left, reverse if rows is None else 0)
    pairs = link.without_self_pairs(Pairs.union(others, Pairs(asked[places], found), Pairs(back_left, back_right)))
    chunks = (pairs[at : at + CHUNK] for at in range(0, len(pairs), CHUNK))
    return pairs, np.concatenate([np.zeros(0), *(np.vecdot(left[part.left], right[part.right]) for part in chunks)])


def _similarity(path: Path, texts: list[str]) -> Floats:
    vectors = _embed(_load(str(path)), texts)
    return np.vecdot(vectors[::2], vectors[1::2]).astype(float)
