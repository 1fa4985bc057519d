"""Settings of the Selector's GRPO training in verl."""

from dataclasses import dataclass, field

FULL_LEARNING_RATE = 1e-6
# An adapter is merged into bfloat16 weights to sample from it, and much smaller steps would be rounded away there.
LORA_LEARNING_RATE = 5e-5
OFFLOADS = ("never", "between_steps", "always")
DTYPES = ("bfloat16", "float32")


@dataclass
class GrpoConfig:
    """The plan for the node fills in `gpus` and the settings from `lora_rank` to `dtype`, where they are null."""

    device: str = "cuda"  # or "cpu", for very small models
    gpus: int | None = None  # per node; by default all that are visible, and one process on a CPU
    nodes: int = 1
    ray_address: str | None = None  # a running Ray cluster, which several nodes need; by default a private one starts
    group_size: int = 8  # G, the answers sampled for each list
    batch_size: int = 16  # lists per step
    micro_batch_size: int = 4  # the most answers that one GPU handles at once
    learning_rate: float | None = None  # by default, one that suits a full fine-tune or LoRA
    kl_coefficient: float = 0.001
    temperature: float = 1.0
    epochs: int = 5
    max_steps: int | None = None  # ends training before the epochs do
    weight_updates: int = 3  # validations after the start, evenly spaced; each saves a checkpoint
    max_prompt_tokens: int = 1024
    max_answer_tokens: int = 64
    lora_rank: int | None = None  # 0 trains every weight
    offload: str | None = None  # when the policy and its optimiser are in host memory: one of OFFLOADS
    rollout_gpus: int | None = None  # GPUs per copy of vLLM
    rollout_memory: float | None = None  # vLLM's share of each card
    dtype: str | None = None  # of the computation: one of DTYPES
    overrides: list[str] = field(default_factory=list)  # handed to verl last, unchanged

    @property
    def effective_learning_rate(self) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return LORA_LEARNING_RATE if self.lora_rank else FULL_LEARNING_RATE

    @property
    def in_bfloat16(self) -> bool:
        return self.dtype == "bfloat16" if self.dtype else self.device == "cuda"
