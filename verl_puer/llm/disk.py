"""How much disk a model and its training take, roughly."""

import re

from verl_puer.config.llm import LlmConfig
from verl_puer.llm.hub import is_reachable, read_config

FLOAT32 = 4
# Qwen2.5-7B has 40 million LoRA weights at rank 16.
LORA_SHARE_PER_RANK = 0.00033


def count_weights(name: str) -> float:
    """Return a model's number of weights, from its shape or else from its name. 0 means unknown."""
    shape = read_config(name, "llm.model") if is_reachable(name) else {}
    shape = shape.get("text_config", shape)
    try:
        width, heads = shape["hidden_size"], shape["num_attention_heads"]
        attention = 2 * width * width * (1 + shape.get("num_key_value_heads", heads) / heads)
        embeddings = shape["vocab_size"] * width * (1 if shape.get("tie_word_embeddings") else 2)
        return embeddings + shape["num_hidden_layers"] * (attention + 3 * width * shape["intermediate_size"])
    except KeyError:
        billions = re.search(r"(\d+(?:\.\d+)?)B\b", name, re.IGNORECASE)
        return float(billions[1]) * 1e9 if billions else 0.0


def adapter_bytes(config: LlmConfig, weights: float) -> float:
    """Return the size of a LoRA adapter."""
    return FLOAT32 * LORA_SHARE_PER_RANK * config.sft.lora_rank * weights


def grpo_bytes(config: LlmConfig, weights: float) -> float:
    """Return the most that a round of GRPO holds at once, beside the model that it starts from."""
    # A checkpoint has the weights twice, and Adam's two moments. A new one is written before the last is deleted, and
    # the best model so far is kept too.
    checkpoint = 2 if config.grpo.lora_rank else 4
    return FLOAT32 * (2 * checkpoint + 1) * weights
