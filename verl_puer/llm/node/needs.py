"""How much memory and disk each kind of stage needs. It is arithmetic on a model's shape, never measured on a GPU.

It follows what verl 0.9.1 keeps where: see `verl/workers/engine/fsdp/transformer_impl.py` and `engine_workers.py`.
"""

from dataclasses import dataclass

from verl_puer.config.grpo import GrpoConfig
from verl_puer.llm.node.hardware import GIB
from verl_puer.llm.node.shapes import Shape

# Bytes per weight.
BFLOAT16, FLOAT32 = 2, 4
WITH_ADAM = 3 * FLOAT32  # the weight and its two moments
IN_TRAINING = WITH_ADAM + FLOAT32  # and its gradient

# Qwen2.5-7B has 40 million LoRA weights at rank 16.
LORA_SHARE_PER_RANK = 0.00033
# A logit exists in half and in full precision, as a log-probability and as a gradient.
BYTES_PER_LOGIT = 14
# The tensors of one layer's feed-forward block, while its backward pass recomputes them.
FEED_FORWARD_COPIES = 6
CUDA_CONTEXT = 1.5 * GIB  # of each process on a card, with NCCL's buffers
VLLM_WORKSPACE = 4 * GIB  # activations, CUDA graphs and a small cache of keys and values
WEIGHT_BUCKET = 2 * GIB  # in which verl sends weights to vLLM
PINNED = 2  # torch rounds each block of pinned host memory up to a power of two
HOST_FOR_RAY, HOST_PER_RANK = 3 * GIB, 1.5 * GIB
# A CPU rank has a model to sample from, and more on their way to it through Ray. SmolLM2-135M took this many.
CPU_COPIES_PER_RANK = 6
HOST_PER_CARD = 5 * GIB  # a training process and vLLM's three, each with CUDA's libraries


@dataclass(frozen=True)
class Needs:
    """Bytes, at the peak."""

    card: float = 0.0  # on each GPU
    host: float = 0.0
    disk: float = 0.0


def for_inference(shape: Shape, tensor_parallel: int) -> float:
    """Return what vLLM needs on each card."""
    return BFLOAT16 * shape.weights / tensor_parallel + VLLM_WORKSPACE


def for_sft(shape: Shape, lora_rank: int, tokens: int) -> float:
    """Return what each card needs for a micro-batch of that many tokens. Every card holds the whole model."""
    adapter = IN_TRAINING * lora_weights(shape, lora_rank)
    return CUDA_CONTEXT + BFLOAT16 * shape.weights + adapter + _activations(shape, tokens)


def for_grpo(shape: Shape, config: GrpoConfig) -> Needs:
    """Return the needs of one node, for settings in which nothing is left to plan."""
    disk = checkpoints_on_disk(shape, config) + FLOAT32 * shape.weights
    if config.device == "cpu":
        return Needs(0, _host_for_cpu_grpo(shape, config), disk)
    training, sending = _card_for_training(shape, config), _card_for_sending(shape, config)
    rollout = beside_rollout(shape, config) + for_inference(shape, config.rollout_gpus or 1)
    return Needs(max(training, sending, rollout), _host_for_grpo(shape, config), disk)


def beside_rollout(shape: Shape, config: GrpoConfig) -> float:
    """Return what stays on each card while vLLM samples."""
    return 2 * CUDA_CONTEXT + (_state(shape, config) / _ranks(config) if config.offload == "never" else 0)


def checkpoints_on_disk(shape: Shape, config: GrpoConfig) -> float:
    """Return the most that a round of GRPO holds at once, beside the model that it starts from."""
    model = _bytes_per_weight(config) * shape.weights
    checkpoint = _state(shape, config) + model
    # A new checkpoint is written before the last is deleted, and the best model so far is kept too.
    held = checkpoint if config.weight_updates == 1 else 2 * checkpoint + model
    # An adapter is folded into a new copy of the model at the end.
    return max(held, checkpoint + model + FLOAT32 * shape.weights) if config.lora_rank else held


def lora_weights(shape: Shape, rank: int) -> float:
    return LORA_SHARE_PER_RANK * rank * shape.weights


def _card_for_training(shape: Shape, config: GrpoConfig) -> float:
    activations = _activations(shape, _micro_batch_tokens(config))
    # FSDP gathers both embeddings whole, and a trained one has a whole gradient until it is shared out.
    gathered = shape.embedding * (2 * BFLOAT16 + (0 if config.lora_rank else BFLOAT16 + FLOAT32))
    gradients = FLOAT32 * (lora_weights(shape, config.lora_rank) if config.lora_rank else shape.weights)
    if config.offload == "always":
        # Even so, each card's share of the weights passes through it as the model loads.
        return 2 * CUDA_CONTEXT + max(gathered + activations, FLOAT32 * shape.weights / _ranks(config))
    # Adam's step takes a temporary as large as the gradients, once the activations are gone.
    passing = max(gathered + activations, gradients / _ranks(config))
    return 2 * CUDA_CONTEXT + (_state(shape, config) + gradients) / _ranks(config) + passing


def _card_for_sending(shape: Shape, config: GrpoConfig) -> float:
    """vLLM has its weights back, but not yet its cache. An adapter is merged on the cards, even if it is offloaded."""
    on_card = config.offload == "never" or config.lora_rank
    state = _state(shape, config) / _ranks(config) if on_card else 0
    vllm = BFLOAT16 * shape.weights / (config.rollout_gpus or 1)
    return 2 * CUDA_CONTEXT + state + vllm + WEIGHT_BUCKET + _bytes_per_weight(config) * shape.embedding


def _host_for_grpo(shape: Shape, config: GrpoConfig) -> float:
    gpus, model = config.gpus or 1, _bytes_per_weight(config) * shape.weights
    # The reference model always lives here. With LoRA there is none, but a copy to undo each merge.
    shared = BFLOAT16 * shape.weights * (1 if config.lora_rank else PINNED)
    if config.offload == "between_steps":
        shared += PINNED * _state(shape, config)
    elif config.offload == "always":
        # The weights and their gradients are pinned, and Adam's two moments are not.
        shared += (2 * PINNED + 2) * FLOAT32 * shape.weights
    # The first rank loads and saves the whole model. Every rank loads one whose embeddings are tied.
    whole = model * (gpus if shape.tied else 1)
    folding = FLOAT32 * shape.weights  # an adapter into the model, once verl has ended
    return HOST_FOR_RAY + max(gpus * HOST_PER_CARD + shared / config.nodes + whole, folding)


def _host_for_cpu_grpo(shape: Shape, config: GrpoConfig) -> float:
    copies = CPU_COPIES_PER_RANK * FLOAT32 * shape.weights
    rank = HOST_PER_RANK + copies + _activations(shape, _micro_batch_tokens(config))
    return HOST_FOR_RAY + (config.gpus or 1) * rank + _state(shape, config) + 2 * FLOAT32 * shape.weights


def _state(shape: Shape, config: GrpoConfig) -> float:
    """Return the bytes of the policy and its optimiser, over all ranks."""
    if not config.lora_rank:
        return WITH_ADAM * shape.weights
    return _bytes_per_weight(config) * shape.weights + WITH_ADAM * lora_weights(shape, config.lora_rank)


def _bytes_per_weight(config: GrpoConfig) -> int:
    return BFLOAT16 if config.lora_rank and config.in_bfloat16 else FLOAT32


def _activations(shape: Shape, tokens: int) -> float:
    """With gradient checkpointing, only each layer's input is kept, so the logits are most of it."""
    layers = BFLOAT16 * (shape.layers * shape.width + FEED_FORWARD_COPIES * shape.feed_forward)
    return tokens * (layers + BYTES_PER_LOGIT * shape.vocabulary)


def _micro_batch_tokens(config: GrpoConfig) -> int:
    return config.micro_batch_size * (config.max_prompt_tokens + config.max_answer_tokens)


def _ranks(config: GrpoConfig) -> int:
    return (config.gpus or 1) * config.nodes
