"""The Blocker role: the sparse search, fused with the dense one if an encoder is set."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import numpy as np

from verl_puer.blocker import dense
from verl_puer.blocker.learned import Metric
from verl_puer.blocker.sparse import MIN_REVERSE_SIMILARITY, SURPLUS, SparseSearch
from verl_puer.config.blocker import BlockerConfig
from verl_puer.data.pairs import (
    LEFT,
    RIGHT,
    Candidates,
    Examples,
    Floats,
    Labels,
    Pairs,
    Rows,
    by_merit,
    places_by_merit,
)
from verl_puer.data.rivals import BestPartners, Cardinality
from verl_puer.errors import ConfigError
from verl_puer.features.store import FeatureStore, Views
from verl_puer.features.vectors import Vocabulary
from verl_puer.parallel.workers import HERE, Chunk, Workers

ENCODER, STATE = "encoder", "blocker.json"
# Lists are saturated if this share of the known pairs, and at least two, lie in their second half or just beyond.
SATURATED = 0.08
METRIC_MATCHES = 1500  # more would teach the metric little, and each costs a search
MAX_PROBES = 100


@dataclass(frozen=True)
class _Model:
    metric: Metric
    neighbors: int
    rival_penalty: float

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / STATE).read_text())
        return cls(Metric(Vocabulary.load(folder), **saved.pop("metric")), **saved)

    def save(self, folder: Path) -> None:
        metric = {name: getattr(self.metric, name) for name in ("terms", "rates", "blanks", "weights")}
        (folder / STATE).write_text(json.dumps(vars(self) | {"metric": metric}))
        self.metric.vocabulary.save(folder)

    def similarity(self, chunk: Chunk) -> Floats:
        return self.metric.similarity(*chunk)


def _inferred_and_known(matches: Labels, count: int) -> Labels:
    """Return `count` of the inferred matches, which come in random order, and the known ones."""
    return Labels.concat(matches[~matches.is_known_match][:count], matches[matches.is_known_match])


@dataclass(frozen=True)
class FusedBlocker:
    config: BlockerConfig
    seed: int = 0
    workers: Workers = HERE
    load: Callable[[Path], _Model] = field(default_factory=lambda: lru_cache(1)(_Model.load))

    @property
    def settings(self) -> object:
        return self.config, self.seed

    def check(self) -> None:
        """Refuse an encoder whose extra is missing, before any work is done."""
        if self.config.encoder and not (find_spec("sentence_transformers") and find_spec("faiss")):
            raise ConfigError(
                f"blocker.encoder is {self.config.encoder}, which needs the 'dense' extra. "
                'Run `pip install ".[dense]"` in the checkout, or set blocker.encoder=null.'
            )

    def fit(self, views: Views, matches: Examples, start_from: Path | None, out: Path) -> Path:
        store, config, distinct = views[0], self.config, Labels.union(matches)
        state = (
            self.load(start_from) if start_from else self._start(store, _inferred_and_known(distinct, MAX_PROBES // 2))
        )
        listed = store.link.directed(_inferred_and_known(distinct, METRIC_MATCHES))
        pool = self._sparse(store, state).search(state.neighbors, config.reverse_neighbors, self._lefts(store, listed))
        state = replace(state, metric=state.metric.fit(store, listed, pool))
        state.save(out)
        if config.encoder:
            earlier = start_from and start_from / ENCODER
            ranked = self._rank(pool, self._similarity(state, store, pool), state.neighbors, rival_penalty=0)
            far = Pairs.empty() if config.random_negatives else ranked[ranked.rank > state.neighbors // 2]
            dense.fine_tune(views, store.link.directed(matches), far, earlier, out / ENCODER, config, self.seed)
        return out

    def retrieve(
        self,
        model: Path | None,
        store: FeatureStore,
        rows: Rows | None = None,
        depth: int | None = None,
        floor: float = -np.inf,
    ) -> Candidates:
        config, link, cosines = self.config, store.link, None
        if model is None:
            sparse = SparseSearch(store, store.vocabulary(), self.workers)
            pairs = sparse.search(config.neighbors, config.reverse_neighbors, rows)
            return link.best_ranked(self._rank(pairs, sparse.similarity(pairs), config.neighbors, rival_penalty=0))
        state = self.load(model)
        kept = min(depth or state.neighbors, state.neighbors)
        # The search orders a list only roughly, so it is never cut as short as the result.
        pairs = self._sparse(store, state).search(max(kept, state.neighbors // 2), config.reverse_neighbors, rows)
        if config.encoder:
            pairs, cosines = dense.search(model / ENCODER, link, pairs, kept, config.reverse_neighbors, rows)
        similarity = self._similarity(state, store, pairs, cosines)
        return link.best_ranked(self._rank(pairs, similarity, kept, state.rival_penalty, floor))

    def nearest(self, model: Path, store: FeatureStore, side: int, rows: Rows | None = None) -> Candidates:
        state, cosines = self.load(model), None
        pairs = self._sparse(store, state).nearest(side, rows, SURPLUS * state.neighbors)
        if self.config.encoder:
            forward, back = (state.neighbors, 0) if side == LEFT else (0, state.neighbors)
            pairs, cosines = dense.search(model / ENCODER, store.link, pairs, forward, back)
        found = Candidates.unranked(pairs, self._similarity(state, store, pairs, cosines))
        found = found if rows is None else found[np.isin(found.ends[side], rows)]
        order, places = by_merit(found.ends[side], found.similarity)
        return replace(found[order], rank=(places + 1).astype(float))[places < state.neighbors]

    def predict(self, model: Path, store: FeatureStore, pairs: Pairs) -> Floats:
        cosines = dense.similarity(model / ENCODER, store.link, pairs) if self.config.encoder and len(pairs) else None
        return self._similarity(self.load(model), store, pairs, cosines)

    def _start(self, store: FeatureStore, known: Pairs) -> _Model:
        """Decide what the known pairs show before any training could flatter them."""
        config, link, listed = self.config, store.link, store.link.directed(known)
        # After a sample, the lists are as long as the sample's matches need, and no longer than K.
        probes, grown = listed[:MAX_PROBES], config.neighbors * (1 if self._is_large(store) else config.growth)
        ranks = SparseSearch(store, store.vocabulary(), self.workers).ranks(probes, 2 * grown)
        saturated = (ranks > config.neighbors // 2).sum() >= max(2, SATURATED * len(probes))
        found = self.retrieve(None, store, self._lefts(store, listed))
        unique_sides = Cardinality.estimate(link, found, found.similarity, known).unique_sides
        penalty = config.rival_penalty if RIGHT in unique_sides else 0
        return _Model(Metric.start(store, listed), grown if saturated else config.neighbors, penalty)

    def _lefts(self, store: FeatureStore, matches: Pairs) -> Rows | None:
        """A small table is searched whole, since the rounds will ask for that anyway."""
        return np.unique(matches.left) if self._is_large(store) else None

    def _is_large(self, store: FeatureStore) -> bool:
        return len(store.link.left) > self.config.sample_rows

    def _rank(
        self, pairs: Pairs, similarity: Floats, neighbors: int, rival_penalty: float, floor: float = -np.inf
    ) -> Candidates:
        """Keep each side's nearest. A right record that is nearer to another left record is likely that one's match."""
        if not len(pairs):
            return Candidates.empty()
        usual, best = np.median(similarity), np.full(pairs.left.max() + 1, -np.inf)
        np.maximum.at(best, pairs.left, similarity)
        # A row whose best is below the floor keeps that one.
        hopeful = np.flatnonzero(similarity >= np.minimum(best, floor)[pairs.left])
        order = hopeful[by_merit(pairs.left[hopeful], similarity[hopeful], pairs.right[hopeful])[0]]
        left, right, similarity = pairs.left[order], pairs.right[order], similarity[order]
        rival = BestPartners(right, left, similarity).apart_from(right, left)
        merit = similarity - rival_penalty * np.maximum(rival, usual)
        rank = (1 + places_by_merit(left, merit)).astype(float)
        near_right = places_by_merit(right, similarity) < self.config.reverse_neighbors
        near_right &= similarity >= MIN_REVERSE_SIMILARITY
        ranked = Candidates(left, right, similarity, rank, grown=(rank > self.config.neighbors) & ~near_right)
        kept = ranked[(rank <= neighbors) | near_right]
        return kept[by_merit(kept.left, -kept.rank)[0]]

    def _sparse(self, store: FeatureStore, state: _Model) -> SparseSearch:
        return SparseSearch(store, state.metric.vocabulary, self.workers)

    def _similarity(self, state: _Model, store: FeatureStore, pairs: Pairs, cosines: Floats | None = None) -> Floats:
        """Return the learned similarity, fused with the encoder's `cosines` if there are any."""
        sparse = self.workers.over_pairs(_Model.similarity, state, store, pairs)
        return sparse if cosines is None else sparse + self.config.dense_weight * (cosines - sparse)
