"""The dense view: a sentence encoder, searched with FAISS. Each call runs in its own process, which frees the GPU."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.blocker.contrastive import Triplets, train
from verl_puer.config.blocker import BlockerConfig
from verl_puer.errors import ConfigError
from verl_puer.processes import in_own_process
from verl_puer.roles import Floats, Pairs, Rows
from verl_puer.tables import Table, View
from verl_puer.data.pairs import union
from verl_puer.features.text import serialise
from verl_puer.features.vectors import CHUNK

Vectors = NDArray[np.float32]

MAX_GPU_NEIGHBORS = 2048  # a limit of FAISS
# From this many records, they are stored as bytes in cells, and a query reads only the nearest cells.
APPROXIMATE_FROM, PROBED_CELLS = 50_000, 48
# Fewer queries do not repay the training of that index.
MIN_APPROXIMATE_QUERIES = 2000


def fine_tune(matches: Pairs, far: pd.DataFrame, start: str, out: Path, config: BlockerConfig, seed: int) -> None:
    """Train the encoder `start` on `matches`, and save it in `out`."""
    triplets = Triplets.draw(matches, far, config, seed)
    in_own_process(_fine_tune, triplets, start, out, config, seed)


def search(
    encoder: Path, view: View, others: pd.DataFrame, neighbors: int, reverse: int, rows: Rows | None = None
) -> pd.DataFrame:
    """Return the encoder's nearest pairs, of the left `rows` or of all, and `others`, with cosines as `similarity`."""
    return in_own_process(_search, encoder, _texts(view.left), _texts(view.right), others, neighbors, reverse, rows)


def similarity(encoder: Path, pairs: Pairs) -> Floats:
    """Return each pair's cosine."""
    return in_own_process(_similarity, encoder, [(serialise(a), serialise(b)) for a, b in pairs.records()])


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


def _fine_tune(triplets: Triplets, start: str, out: Path, config: BlockerConfig, seed: int) -> None:
    encoder = _load(start).float()
    encoder.max_seq_length = min(config.max_tokens, encoder.max_seq_length or config.max_tokens)
    train(encoder, triplets, config, seed)
    encoder.save(str(out), create_model_card=False)


def _search(
    path: Path,
    lefts: list[str],
    rights: list[str],
    others: pd.DataFrame,
    neighbors: int,
    reverse: int,
    rows: Rows | None,
) -> pd.DataFrame:
    left, right = np.split(_embed(_load(str(path)), lefts + rights), [len(lefts)])
    asked = np.arange(len(left)) if rows is None else rows
    places, found = nearest(left[asked], right, neighbors)
    forward = pd.DataFrame({"left": asked[places], "right": found})
    back = nearest(right, left, reverse if rows is None else 0)
    backward = pd.DataFrame({"left": back[1], "right": back[0]})
    pairs = union(others, forward, backward)
    chunks = (pairs.iloc[at : at + CHUNK] for at in range(0, len(pairs), CHUNK))
    cosines = [np.vecdot(left[chunk["left"]], right[chunk["right"]]) for chunk in chunks]
    return pairs.assign(similarity=np.concatenate([np.zeros(0), *cosines]).astype(float))


def _similarity(path: Path, pairs: list[tuple[str, str]]) -> Floats:
    vectors = _embed(_load(str(path)), [text for pair in pairs for text in pair])
    return np.vecdot(vectors[::2], vectors[1::2]).astype(float)
