"""Settings of the Selector's GRPO training in verl."""

from dataclasses import dataclass, field


@dataclass
class GrpoConfig:
    device: str = "cuda"  # or "cpu", for very small models
    gpus: int | None = None  # per node; by default all that are visible, and one process on a CPU
    nodes: int = 1
    ray_address: str | None = None  # a running Ray cluster, which several nodes need; by default a private one starts
    group_size: int = 8  # G, the answers sampled for each list
    batch_size: int = 16  # lists per step
    micro_batch_size: int = 4  # the most answers that one GPU handles at once
    learning_rate: float = 1e-6
    kl_coefficient: float = 0.001
    temperature: float = 1.0
    epochs: int = 5
    max_steps: int | None = None  # ends training before the epochs do
    weight_updates: int = 3  # validations after the start, evenly spaced; each saves a checkpoint
    max_prompt_tokens: int = 1024
    max_answer_tokens: int = 64
    lora_rank: int = 0  # 0 trains every weight
    overrides: list[str] = field(default_factory=list)  # handed to verl last, unchanged
