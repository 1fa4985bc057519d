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
from verl_puer.blocker.sparse import MIN_REVERSE_SIMILARITY, SparseView
from verl_puer.config.blocker import BlockerConfig
from verl_puer.errors import ConfigError
from verl_puer.roles import Floats, Pairs
from verl_puer.tables import View
from verl_puer.tables.align import Alignment
from verl_puer.tables.graph import SIDES
from verl_puer.tables.rivals import Cardinality, best_rival
from verl_puer.tables.vectors import Vocabulary

ENCODER, STATE = "encoder", "blocker.json"
# Lists are saturated if this share of the known pairs, and at least two, lie in their second half or just beyond.
SATURATED = 0.08
MAX_PROBES = 100


@dataclass(frozen=True)
class _State:
    metric: Metric
    neighbors: int
    rival_penalty: float

    @classmethod
    def load(cls, model: Path) -> Self:
        saved = json.loads((model / STATE).read_text())
        return cls(**saved | {"metric": Metric(**saved["metric"])})


@dataclass(frozen=True)
class FusedBlocker:
    config: BlockerConfig
    alignment: Alignment
    seed: int = 0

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
        vocabulary, known = Vocabulary.fit(view), matches[matches["origin"] == "known"]
        state = _State.load(start_from) if start_from else self._start(view, known)
        pool = SparseView(view, vocabulary, self.alignment).search(state.neighbors, self.config.reverse_neighbors)
        state = replace(state, metric=state.metric.fit(view, matches, pool, vocabulary, self.alignment))
        vocabulary.save(out)
        (out / STATE).write_text(json.dumps(asdict(state)))
        if self.config.encoder:
            start = str(start_from / ENCODER) if start_from else self.config.encoder
            ranked = self._rank(pool.assign(similarity=self._sparse(out, view, pool)), state.neighbors, 0)
            far = ranked[ranked["rank"] > state.neighbors // 2]
            dense.fine_tune(examples, far, start, out / ENCODER, self.config, self.seed)
        return out

    def retrieve(self, model: Path | None, view: View) -> pd.DataFrame:
        config = self.config
        if model is None:
            sparse = SparseView(view, Vocabulary.fit(view), self.alignment)
            pairs = sparse.search(config.neighbors, config.reverse_neighbors)
            return self._rank(pairs.assign(similarity=sparse.similarity(pairs)), config.neighbors, 0)
        state = _State.load(model)
        pairs = SparseView(view, Vocabulary.load(model), self.alignment).search(
            state.neighbors, config.reverse_neighbors
        )
        if config.encoder:
            pairs = dense.search(model / ENCODER, view, pairs, state.neighbors, config.reverse_neighbors)
        similarity = self._fuse(self._sparse(model, view, pairs), pairs.get("similarity"))
        return self._rank(pairs.assign(similarity=similarity), state.neighbors, state.rival_penalty)

    def predict(self, model: Path, items: Pairs) -> Floats:
        similarity = np.zeros(len(items))
        for number, rows in items.frame.groupby("view").indices.items():
            similarity[rows] = self._sparse(model, items.views[number], items.frame.iloc[rows])
        if self.config.encoder and len(items):
            return self._fuse(similarity, dense.similarity(model / ENCODER, items))
        return similarity

    def _start(self, view: View, known: pd.DataFrame) -> _State:
        """Decide what the known pairs show before any training could flatter them."""
        config, probes = self.config, known.head(MAX_PROBES)
        ranks = SparseView(view, Vocabulary.fit(view), self.alignment).ranks(probes)
        grown = config.neighbors * config.growth
        saturated = ((ranks > config.neighbors // 2) & (ranks <= 2 * grown)).sum() >= max(2, SATURATED * len(probes))
        found = self.retrieve(None, view).rename(columns={"similarity": "score"})
        penalty = config.rival_penalty if "right" in Cardinality.estimate(found, known).unique_sides else 0
        return _State(Metric.start(view, known), grown if saturated else config.neighbors, penalty)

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

    def _sparse(self, model: Path, view: View, pairs: pd.DataFrame) -> Floats:
        return _State.load(model).metric.similarity(view, pairs, Vocabulary.load(model), self.alignment)

    def _fuse(self, sparse: Floats, cosine: Floats | None) -> Floats:
        return sparse if cosine is None else sparse + self.config.dense_weight * (np.asarray(cosine) - sparse)
