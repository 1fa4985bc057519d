"""Settings of the Selector's GRPO training in verl."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from verl_puer.config.validation import Device, Dtype, NonNegative, Positive, TwoOrMore, must_be, one_of, validate
from verl_puer.errors import ConfigError

FULL_LEARNING_RATE = 1e-6
# An adapter is merged into bfloat16 weights to sample from it, and much smaller steps would be rounded away there.
LORA_LEARNING_RATE = 5e-5

Offload = Annotated[str, one_of("never", "between_steps", "always")]
CardShare = Annotated[float, Field(gt=0, le=1), must_be("a share of a card, above 0 and up to 1")]


@dataclass
class GrpoConfig:
    """The plan for the node fills in `gpus` and the settings from `lora_rank` to `dtype`, where they are null."""

    device: Device = "cuda"  # or "cpu", for very small models
    gpus: PositiveInt | None = None  # per node; by default all that are visible, and one process on a CPU
    nodes: PositiveInt = 1
    ray_address: str | None = None  # a running Ray cluster, which several nodes need; by default a private one starts
    group_size: TwoOrMore = 8  # G, the answers sampled for each list
    batch_size: PositiveInt = 16  # lists per step
    micro_batch_size: PositiveInt = 4  # the most answers that one GPU handles at once
    learning_rate: Positive | None = None  # by default, one that suits a full fine-tune or LoRA
    kl_coefficient: NonNegative = 0.001
    temperature: Positive = 1.0
    epochs: PositiveInt = 5
    max_steps: PositiveInt | None = None  # ends training before the epochs do
    weight_updates: PositiveInt = 3  # validations after the start, evenly spaced; each saves a checkpoint
    max_prompt_tokens: PositiveInt = 1024
    max_answer_tokens: PositiveInt = 64
    lora_rank: NonNegativeInt | None = None  # 0 trains every weight
    offload: Offload | None = None  # when the policy and its optimiser are in host memory
    rollout_gpus: PositiveInt | None = None  # GPUs per copy of vLLM
    rollout_memory: CardShare | None = None  # vLLM's share of each card
    dtype: Dtype | None = None  # of the computation
    overrides: list[str] = field(default_factory=list)  # handed to verl last, unchanged

    def checked(self) -> "GrpoConfig":
        """Return a validated copy, for settings that did not come from `load_config`."""
        config = validate(self, prefix="llm.grpo.")
        config.check_combination()
        return config

    def check_combination(self) -> None:
        """Raise a ConfigError if settings that are each in range cannot train together."""
        if self.dtype == "float32" and self.device == "cuda":
            raise ConfigError("llm.grpo.dtype can be float32 only on the CPU.")
        if self.offload == "always" and self.lora_rank:
            raise ConfigError("llm.grpo.offload=always is for a full fine-tune. With LoRA, use between_steps.")
        if self.gpus and self.gpus % (self.rollout_gpus or 1):
            raise ConfigError(f"llm.grpo.rollout_gpus must divide its {self.gpus} GPUs, unlike {self.rollout_gpus}.")
        if self.nodes > 1 and self.ray_address is None:
            raise ConfigError(f"llm.grpo.nodes={self.nodes} needs a running Ray cluster. Set ray_address to its head.")
        if self.ray_address is not None and self.gpus is None:
            raise ConfigError("With llm.grpo.ray_address, also set gpus to the number that each of its nodes has.")

    @property
    def effective_learning_rate(self) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return LORA_LEARNING_RATE if self.lora_rank else FULL_LEARNING_RATE

    @property
    def in_bfloat16(self) -> bool:
        return self.dtype == "bfloat16" if self.dtype else self.device == "cuda"
