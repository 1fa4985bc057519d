"""Token sequences as batches for transformers."""

from collections.abc import Iterator, Sequence
from typing import Any


def by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Group positions into batches of at most `budget` tokens, padding included.

    The longest come first, so that running out of memory happens at once or never.
    """
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        size = max(1, budget // lengths[order[start]])
        yield order[start : start + size]
        start += size


def padded(sequences: Sequence[Sequence[int]], device: Any) -> dict[str, Any]:
    """Return `input_ids` and `attention_mask`, padded on the left."""
    import torch

    def pad(rows: list[Any]) -> Any:
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left").to(device)

    rows = [torch.tensor(tokens) for tokens in sequences]
    return {"input_ids": pad(rows), "attention_mask": pad([torch.ones_like(row) for row in rows])}
