"""The Blocker role: the sparse view, fused with the dense one if an encoder is set."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.blocker import dense
from verl_puer.blocker.sparse import MIN_REVERSE_SIMILARITY, SparseView
from verl_puer.config.blocker import BlockerConfig
from verl_puer.errors import ConfigError
from verl_puer.roles import Floats, Pairs
from verl_puer.tables import View
from verl_puer.tables.align import Alignment
from verl_puer.tables.graph import SIDES
from verl_puer.tables.vectors import Vocabulary

ENCODER = "encoder"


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
        Vocabulary.fit(examples.views[0]).save(out)
        if self.config.encoder:
            start = str(start_from / ENCODER) if start_from else self.config.encoder
            negatives = self.retrieve(None, examples.views[0])
            dense.fine_tune(examples, negatives, start, out / ENCODER, self.config, self.seed)
        return out

    def retrieve(self, model: Path | None, view: View) -> pd.DataFrame:
        k, reverse_k = self.config.neighbors, self.config.reverse_neighbors
        sparse = self._sparse(model, view)
        pairs = sparse.search(k, reverse_k)
        if model and self.config.encoder:
            pairs = dense.search(model / ENCODER, view, pairs[SIDES], self.config)
            pairs["similarity"] = self._fuse(sparse.similarity(pairs), pairs["similarity"].to_numpy())
        pairs = pairs.sort_values(["similarity", *SIDES], ascending=[False, True, True])
        pairs["rank"] = pairs.groupby("left").cumcount() + 1
        near_right = (pairs.groupby("right").cumcount() < reverse_k) & (pairs["similarity"] >= MIN_REVERSE_SIMILARITY)
        return pairs[(pairs["rank"] <= k) | near_right].sort_values(["left", "rank"], ignore_index=True)

    def predict(self, model: Path, items: Pairs) -> Floats:
        similarity = np.zeros(len(items))
        for number, rows in items.frame.groupby("view").indices.items():
            similarity[rows] = self._sparse(model, items.views[number]).similarity(items.frame.iloc[rows])
        if self.config.encoder and len(items):
            return self._fuse(similarity, dense.similarity(model / ENCODER, items))
        return similarity

    def _sparse(self, model: Path | None, view: View) -> SparseView:
        return SparseView(view, Vocabulary.load(model) if model else Vocabulary.fit(view), self.alignment)

    def _fuse(self, sparse: Floats, dense: Floats) -> Floats:
        return (1 - self.config.dense_weight) * sparse + self.config.dense_weight * dense
