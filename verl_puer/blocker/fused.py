"""The Blocker role: the sparse view, fused with the dense one if an encoder is set."""

import json
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from verl_puer.blocker import dense
from verl_puer.blocker.learned import Metric
from verl_puer.blocker.sparse import MIN_REVERSE_SIMILARITY, SURPLUS, SparseView
from verl_puer.config.blocker import BlockerConfig
from verl_puer.errors import ConfigError
from verl_puer.roles import Floats, Pairs, Rows
from verl_puer.tables import View
from verl_puer.readers.alignment import Alignment
from verl_puer.data.pairs import SIDES, by_merit
from verl_puer.data.rivals import Cardinality, best_rival
from verl_puer.data.table import Remembering
from verl_puer.features.vectors import Vocabulary
from verl_puer.parallel.workers import HERE, Workers

ENCODER, STATE = "encoder", "blocker.json"
# Lists are saturated if this share of the known pairs, and at least two, lie in their second half or just beyond.
SATURATED = 0.08
MAX_PROBES = 100


@dataclass(frozen=True)
class _Model:
    metric: Metric
    neighbors: int
    rival_penalty: float
    vocabulary: Vocabulary
    alignment: Alignment

    @classmethod
    def load(cls, folder: Path, alignment: Alignment) -> Self:
        saved = json.loads((folder / STATE).read_text())
        saved["metric"] = Metric(**saved["metric"])
        return cls(**saved, vocabulary=Vocabulary.load(folder), alignment=alignment)

    def save(self, folder: Path) -> None:
        state = {"metric": asdict(self.metric), "neighbors": self.neighbors, "rival_penalty": self.rival_penalty}
        (folder / STATE).write_text(json.dumps(state))
        self.vocabulary.save(folder)

    def similarity(self, chunk: tuple[View, pd.DataFrame]) -> Floats:
        return self.metric.similarity(*chunk, self.vocabulary, self.alignment)


@dataclass(frozen=True)
class FusedBlocker(Remembering):
    config: BlockerConfig
    alignment: Alignment
    seed: int = 0
    workers: Workers = HERE

    @property
    def settings(self) -> object:
        return self.config, self.alignment, self.seed

    def check(self) -> None:
        """Refuse an encoder whose extra is missing, before any work is done."""
        if self.config.encoder and not (find_spec("sentence_transformers") and find_spec("faiss")):
            raise ConfigError(
                f"blocker.encoder is {self.config.encoder}, which needs the 'dense' extra. "
                'Run `pip install ".[dense]"` in the checkout, or set blocker.encoder=null.'
            )

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        view, matches = examples.views[0], examples.frame.drop_duplicates(SIDES)
        state = self._load(start_from) if start_from else self._start(view, matches[matches["origin"] == "known"])
        sparse = self._sparse(view, state.vocabulary)
        pool = sparse.search(state.neighbors, self.config.reverse_neighbors, self._lefts(view, matches))
        state = replace(state, metric=state.metric.fit(view, matches, pool, state.vocabulary, self.alignment))
        state.save(out)
        if self.config.encoder:
            start = str(start_from / ENCODER) if start_from else self.config.encoder
            ranked = self._rank(pool.assign(similarity=self._similarity(state, view, pool)), state.neighbors, 0)
            far = ranked.head(0) if self.config.random_negatives else ranked[ranked["rank"] > state.neighbors // 2]
            dense.fine_tune(examples, far, start, out / ENCODER, self.config, self.seed)
        return out

    def retrieve(
        self, model: Path | None, view: View, rows: Rows | None = None, depth: int | None = None
    ) -> pd.DataFrame:
        config = self.config
        if model is None:
            sparse = self._sparse(view, Vocabulary.fit(view))
            pairs = sparse.search(config.neighbors, config.reverse_neighbors, rows)
            return view.both_ways(self._rank(pairs.assign(similarity=sparse.similarity(pairs)), config.neighbors, 0))
        state = self._load(model)
        kept = min(depth or state.neighbors, state.neighbors)
        # The search orders a list only roughly, so it is never cut as short as the result.
        pairs = self._sparse(view, state.vocabulary).search(
            max(kept, state.neighbors // 2), config.reverse_neighbors, rows
        )
        if config.encoder:
            pairs = view.without_self(dense.search(model / ENCODER, view, pairs, kept, config.reverse_neighbors, rows))
        return view.both_ways(self._rank(self._fused(state, view, pairs), kept, state.rival_penalty))

    def nearest(self, model: Path, view: View, side: int) -> pd.DataFrame:
        state = self._load(model)
        pairs = self._sparse(view, state.vocabulary).nearest(side, None, SURPLUS * state.neighbors)
        if self.config.encoder:
            pairs = dense.search(model / ENCODER, view, pairs, state.neighbors * (1 - side), state.neighbors * side)
        pairs = self._fused(state, view, pairs)
        order, places = by_merit(pairs[SIDES[side]].to_numpy(), pairs["similarity"].to_numpy())
        return pairs.iloc[order[places < state.neighbors]]

    def predict(self, model: Path, items: Pairs) -> Floats:
        similarity = np.zeros(len(items))
        for view, rows, pairs in items.by_view():
            similarity[rows] = self._similarity(self._load(model), view, pairs)
        if self.config.encoder and len(items):
            return self._fuse(similarity, dense.similarity(model / ENCODER, items))
        return similarity

    def _start(self, view: View, known: pd.DataFrame) -> _Model:
        """Decide what the known pairs show before any training could flatter them."""
        config, probes, vocabulary = self.config, known.head(MAX_PROBES), Vocabulary.fit(view)
        grown = config.neighbors * config.growth
        ranks = self._sparse(view, vocabulary).ranks(probes, 2 * grown)
        saturated = (ranks > config.neighbors // 2).sum() >= max(2, SATURATED * len(probes))
        found = self.retrieve(None, view, self._lefts(view, known)).rename(columns={"similarity": "score"})
        penalty = config.rival_penalty if "right" in Cardinality.estimate(found, known).unique_sides else 0
        neighbors = grown if saturated else config.neighbors
        return _Model(Metric.start(view, known), neighbors, penalty, vocabulary, self.alignment)

    def _lefts(self, view: View, matches: pd.DataFrame) -> Rows | None:
        """A small table is searched whole, since the rounds will ask for that anyway."""
        return np.unique(matches["left"]) if len(view.left) > self.config.sample_rows else None

    def _rank(self, pairs: pd.DataFrame, neighbors: int, rival_penalty: float) -> pd.DataFrame:
        """Keep each side's nearest. A right record that is nearer to another left record is likely that one's match."""
        pairs = pairs.sort_values(["similarity", *SIDES], ascending=[False, True, True])
        near_right = pairs.groupby("right").cumcount() < self.config.reverse_neighbors
        scored = pairs.assign(score=pairs["similarity"])
        merit = pairs["similarity"] - rival_penalty * best_rival(scored, scored, "right").clip(scored["score"].median())
        pairs["rank"] = merit.groupby(pairs["left"]).rank(method="first", ascending=False).astype(int)
        near_right &= pairs["similarity"] >= MIN_REVERSE_SIMILARITY
        pairs["grown"] = (pairs["rank"] > self.config.neighbors) & ~near_right
        return pairs[(pairs["rank"] <= neighbors) | near_right].sort_values(["left", "rank"], ignore_index=True)

    def _load(self, model: Path) -> _Model:
        return self.remember_last(model, lambda: _Model.load(model, self.alignment))

    def _sparse(self, view: View, vocabulary: Vocabulary) -> SparseView:
        return SparseView(view, vocabulary, self.alignment, self.workers)

    def _similarity(self, state: _Model, view: View, pairs: pd.DataFrame) -> Floats:
        return self.workers.over_pairs(_Model.similarity, state, view, pairs)

    def _fused(self, state: _Model, view: View, pairs: pd.DataFrame) -> pd.DataFrame:
        """Set each pair's `similarity`, which holds the encoder's cosine if there is one."""
        return pairs.assign(similarity=self._fuse(self._similarity(state, view, pairs), pairs.get("similarity")))

    def _fuse(self, sparse: Floats, cosine: Floats | None) -> Floats:
        return sparse if cosine is None else sparse + self.config.dense_weight * (np.asarray(cosine) - sparse)
