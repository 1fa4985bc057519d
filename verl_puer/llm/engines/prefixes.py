"""Scores prompts that begin alike, such as a record with each of its candidates, by reading their beginning once."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Prefix
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from verl_puer.data.pairs import Floats
from verl_puer.llm.engines.batches import by_length, padded

MAX_GROUP = 64
# A batch of endings is closed once they are this much shorter than its first, since padding costs as much as text.
SHORTER, MIN_BATCH_TOKENS = 0.85, 256


@dataclass(frozen=True)
class Group:
    shared: int  # how many tokens its prompts begin with
    members: list[int]


def group_by_prefix(prompts: list[list[int]]) -> list[Group]:
    """Cut the sorted prompts into the groups that spare the most tokens. Each prompt keeps one token of its own."""
    order = sorted(range(len(prompts)), key=prompts.__getitem__)
    common = [Prefix.similarity(prompts[a][:-1], prompts[b][:-1]) for a, b in pairwise(order)]
    # For the first n prompts: the tokens spared, where their last group starts, and what it shares.
    best = [(0, 0, 0)]
    for end in range(1, len(order) + 1):
        shared = len(prompts[order[end - 1]]) - 1
        options = [(best[end - 1][0], end - 1, shared)]
        for start in range(end - 2, max(end - MAX_GROUP, 0) - 1, -1):
            shared = min(shared, common[start])
            options.append((best[start][0] + shared * (end - start - 1), start, shared))
        best.append(max(options))
    groups, end = [], len(order)
    while end:
        _, start, shared = best[end]
        groups.append(Group(shared, order[start:end]))
        end = start
    return groups


@torch.inference_mode()
def next_token_logits(network: Any, prompts: list[list[int]], tokens: list[int], budget: int) -> Floats:
    """Return the logits of `tokens` after each prompt. A batch holds about `budget` tokens."""
    logits = np.empty((len(prompts), len(tokens)))
    # Padding between a beginning and its ending would upset a sliding window or a recurrent layer.
    plain = all(type(layer) is DynamicLayer for layer in DynamicCache(config=network.config).layers)
    groups = [group for group in group_by_prefix(prompts) if group.shared and len(group.members) > 1] if plain else []
    for batch in by_length([group.shared for group in groups], budget):
        chosen = [groups[at] for at in batch]
        beginnings = padded([prompts[group.members[0]][: group.shared] for group in chosen], network.device)
        cache = _read(network, **beginnings, use_cache=True).past_key_values
        endings = [(at, row, prompts[row][group.shared :]) for at, group in enumerate(chosen) for row in group.members]
        for part in _alike([len(ending) for *_, ending in endings], chosen[0].shared, budget):
            owners, rows, texts = zip(*(endings[at] for at in part), strict=True)
            places, inputs, own = torch.tensor(owners), padded(texts, network.device), copy.deepcopy(cache)
            own.reorder_cache(places)
            mask = torch.cat([beginnings["attention_mask"][places], inputs["attention_mask"]], dim=1)
            output = _read(network, inputs["input_ids"], mask, past_key_values=own, use_cache=True)
            logits[list(rows)] = output.logits[:, -1, tokens].double().cpu().numpy()

    alone = sorted(set(range(len(prompts))) - {row for group in groups for row in group.members})
    for batch in by_length([len(prompts[row]) for row in alone], budget):
        output = _read(network, **padded([prompts[alone[at]] for at in batch], network.device), use_cache=False)
        logits[[alone[at] for at in batch]] = output.logits[:, -1, tokens].double().cpu().numpy()
    return logits


def _read(network: Any, input_ids: Any, attention_mask: Any, **options: Any) -> Any:
    positions = (attention_mask.cumsum(1) - 1).clamp(min=0)[:, -input_ids.shape[1] :]
    return network(input_ids, attention_mask=attention_mask, position_ids=positions, logits_to_keep=1, **options)


def _alike(lengths: list[int], shared: int, budget: int) -> Iterator[list[int]]:
    """Group endings of about one length. Each carries a copy of its beginning, which counts against the budget."""
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        longest = lengths[batch[0]] if batch else 0
        wasteful = lengths[at] < SHORTER * longest and len(batch) * longest >= MIN_BATCH_TOKENS
        if batch and (wasteful or (len(batch) + 1) * (shared + longest) > budget):
            yield batch
            batch = []
        batch.append(at)
    yield batch
