"""Contrastive fine-tuning of the encoder, by InfoNCE (step 2 of the paper's section 5)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from verl_puer.config.blocker import BlockerConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Examples, Pairs
from verl_puer.features.augmentation import drop_words
from verl_puer.features.store import Views, records_in
from verl_puer.features.text import serialise


@dataclass(frozen=True)
class Triplets:
    """For each match: the left record, the right record, and a right record that is taken not to match."""

    texts: NDArray[np.object_]  # one row of three per match
    entities: NDArray[np.int64]  # the same shape; records that the matches connect share a number

    @classmethod
    def draw(cls, views: Views, matches: Examples, far: Pairs, config: BlockerConfig, seed: int) -> Self:
        """Take each negative from `far`, the far half of the record's candidates: alike, yet seldom a match.

        A record with none there gets a random one.
        """
        link, known = views[0].link, matches.is_known_match
        kept = Examples.concat(matches[known], matches[~known].sample(config.max_confirmed, seed))
        far_partner = dict(reversed(far.sample(len(far), seed).tuples()))
        anyone = np.random.default_rng(seed).integers(len(link.right), size=len(kept))
        negatives = Pairs.at(kept.left, [far_partner.get(*rows) for rows in Pairs(kept.left, anyone).tuples()])

        records = zip(records_in(views, kept, kept.view), records_in(views, negatives, kept.view), strict=True)
        texts = [[serialise(a), serialise(b), serialise(c)] for (a, b), (_, c) in records]
        left, right = link.entities(matches)
        return cls(np.array(texts, object), np.c_[left[kept.left], right[kept.right], right[negatives.right]])

    @classmethod
    def of_records(cls, link: Link, count: int, seed: int) -> Self:
        """DeepBlocker's triplets, which need no label: a record, itself with words left out, and any other record."""
        rng, tables = np.random.default_rng(seed), link.dataset.tables
        rows = [(table, row) for table in tables for row in range(len(table))]
        own = rng.permutation(len(rows))[:count]
        records = [table.record(row) for table, row in (rows[at] for at in own)]
        others = zip(records, records[1:] + records[:1], strict=True)
        texts = [[serialise(one), serialise(drop_words(one, rng)), serialise(other)] for one, other in others]
        return cls(np.array(texts, object), np.c_[own, own, np.roll(own, -1)])


def info_nce(anchors: Any, others: Any, same_entity: Any, temperature: float) -> Any:
    """Return the loss of picking `others[i]` for `anchors[i]`. The anchor's other matches do not compete."""
    import torch

    targets = torch.arange(len(anchors), device=anchors.device)
    masked = same_entity.clone()
    masked[targets, targets] = False
    logits = (anchors @ others.T / temperature).masked_fill(masked, -torch.inf)
    return torch.nn.functional.cross_entropy(logits, targets)


def train(encoder: Any, triplets: Triplets, epochs: int, config: BlockerConfig, seed: int) -> None:
    """Update a SentenceTransformer in place."""
    import torch
    from sentence_transformers.util import batch_to_device

    def embed(texts: NDArray[np.object_]) -> Any:
        features = batch_to_device(encoder.preprocess(texts.tolist()), encoder.device)
        return torch.nn.functional.normalize(encoder(features)["sentence_embedding"])

    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    optimiser = torch.optim.AdamW(encoder.parameters(), lr=config.learning_rate)
    encoder.train()
    for _ in range(epochs):
        order = rng.permutation(len(triplets.texts))
        for rows in np.array_split(order, -(-len(order) // config.batch_size)):
            texts, entity = triplets.texts[rows], triplets.entities[rows]
            same = torch.as_tensor(entity[:, :1] == entity[:, 1:].T.ravel(), device=encoder.device)
            info_nce(embed(texts[:, 0]), embed(texts[:, 1:].T.ravel()), same, config.temperature).backward()
            optimiser.step()
            optimiser.zero_grad()
