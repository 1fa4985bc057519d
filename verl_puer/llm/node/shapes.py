"""The sizes of a model that decide how much memory it needs."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from verl_puer.llm.hub import is_reachable, read_config

_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"),
    *("head_dim", "vocab_size", "tie_word_embeddings"),
)
# What a refusal may suggest, in that order, each with these keys of its config.json.
BACKBONES = {
    name: dict(zip(_KEYS, values, strict=True))
    for name, values in {
        "Qwen/Qwen2.5-7B-Instruct": (3584, 18944, 28, 28, 4, 128, 152_064, False),
        "meta-llama/Llama-3.1-8B-Instruct": (4096, 14336, 32, 32, 8, 128, 128_256, False),
        "Qwen/Qwen3-4B-Instruct-2507": (2560, 9728, 36, 32, 8, 128, 151_936, True),
        "Qwen/Qwen2.5-1.5B-Instruct": (1536, 8960, 28, 12, 2, 128, 151_936, True),
        "Qwen/Qwen2.5-0.5B-Instruct": (896, 4864, 24, 14, 2, 64, 151_936, True),
    }.items()
}


@dataclass(frozen=True)
class Shape:
    weights: float
    width: int
    feed_forward: int
    layers: int
    heads: int
    vocabulary: int
    tied: bool  # the input and output embeddings are one matrix

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Read the config.json of a decoder like Llama or Qwen. Another kind raises a KeyError."""
        config = config.get("text_config", config)
        width, feed_forward, layers, heads = (config[key] for key in _KEYS[:4])
        vocabulary, tied = config["vocab_size"], bool(config.get("tie_word_embeddings"))
        head_width = config.get("head_dim") or width // heads
        attention = 2 * width * head_width * (heads + (config.get("num_key_value_heads") or heads))
        experts = config.get("num_experts") or config.get("num_local_experts") or 1
        dense = 3 * width * experts * config.get("moe_intermediate_size", feed_forward)
        weights = layers * (attention + dense) + vocabulary * width * (1 if tied else 2)
        return cls(weights, width, feed_forward, layers, heads, vocabulary, tied)

    @property
    def embedding(self) -> int:
        """The weights of one embedding, which is the largest matrix."""
        return self.vocabulary * self.width


def shape_of(name: str) -> Shape | None:
    """Return a model's shape, from its config.json or else from the size in its name. None means unknown."""
    try:
        return Shape.from_config(_config_of(name))
    except KeyError:
        if not (billions := re.search(r"(\d+(?:\.\d+)?)B\b", name, re.IGNORECASE)):
            return None
    weights = float(billions[1]) * 1e9
    similar = min(map(Shape.from_config, BACKBONES.values()), key=lambda shape: abs(shape.weights - weights))
    return replace(similar, weights=weights)


def _config_of(name: str) -> dict[str, Any]:
    # The recipes plan before they install the packages that reach Hugging Face.
    if (file := Path(name, "config.json").expanduser()).is_file():
        return json.loads(file.read_text())
    return BACKBONES.get(name) or (read_config(name, "llm.model") if is_reachable(name) else {})
