"""The shipped backbones' own configuration classes: at their real size without weights, or shrunk."""

from verl_puer.llm.node.shapes import BACKBONES

FAMILIES = {
    "qwen2": "Qwen/Qwen2.5-7B-Instruct",
    "qwen3": "Qwen/Qwen3-4B-Instruct-2507",
    "llama": "meta-llama/Llama-3.1-8B-Instruct",
}
_LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
SHRUNK = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}


def real_config(family, **changes):
    """Return the configuration of a family's shipped backbone. Only Qwen3-4B ties its embeddings."""
    from transformers import AutoConfig

    own = {"rope_parameters": dict(_LLAMA_3_ROPE)} if family == "llama" else {}
    settings = BACKBONES[FAMILIES[family]] | own | {"max_position_embeddings": 32_768} | changes
    return AutoConfig.for_model(family, architectures=[f"{family.capitalize()}ForCausalLM"], **settings)
