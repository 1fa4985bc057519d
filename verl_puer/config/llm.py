"""Settings of the roles that a language model plays."""

from dataclasses import dataclass, field
from typing import Any

from verl_puer.config.grpo import GrpoConfig


@dataclass
class SftConfig:
    """LoRA fine-tuning through LLaMA-Factory."""

    executable: str = "llamafactory-cli"  # may lie in another environment
    lora_rank: int = 16
    learning_rate: float = 1e-4
    epochs: float = 3.0
    batch_size: int = 16  # examples per step, over all GPUs together
    micro_batch_size: int = 4  # the most that one GPU holds at once
    overrides: dict[str, Any] = field(default_factory=dict)  # handed to LLaMA-Factory unchanged


@dataclass
class ServerConfig:
    """An OpenAI-compatible server. Records leave this machine only if a role's engine is `server`."""

    url: str | None = None  # such as http://127.0.0.1:8000/v1
    model: str | None = None  # the server's name for the model, if it is not the role's
    api_key_env: str | None = None  # the name of the variable that holds the key; no other is read
    timeout: float = 120.0  # seconds per request
    retries: int = 5
    concurrency: int = 8


@dataclass
class InferenceConfig:
    engine: str = "vllm"  # or "transformers", or "server"
    tensor_parallel: int = 1  # GPUs per copy of the model; as many copies run as the GPUs allow
    batch_tokens: int = 16384  # the size of a padded batch, for transformers
    overrides: dict[str, Any] = field(default_factory=dict)  # handed to vllm.LLM unchanged
    server: ServerConfig = field(default_factory=ServerConfig)


@dataclass
class PromptsConfig:
    """The user's own words, which open every role's prompt."""

    domain: str = ""  # what the records describe, such as "software products"
    instruction: str = ""  # what counts as the same


@dataclass
class RoleConfig:
    model: str | None = None  # replaces llm.model for this role
    engine: str | None = None  # replaces llm.inference.engine for this role
    fine_tune: bool = True  # false uses the model as it comes


@dataclass
class EnrichmentConfig(RoleConfig):
    enabled: bool = True
    max_prompt_tokens: int = 1024  # longer records are summarised to fit
    attributes: list[str] = field(default_factory=list)  # if empty, the model proposes them and a vote decides
    max_attributes: int = 6
    min_vote_share: float = 0.25
    views: int = 3  # m
    own_view: bool = True  # the first view enriches each record alone, so that no value is copied from a partner
    temperature: float = 0.7  # of the pairwise views
    max_value_length: int = 48  # characters
    max_pairs: int = 64  # known pairs that vote and that the model is fine-tuned on


@dataclass
class MatcherConfig(RoleConfig):
    max_prompt_tokens: int = 1024
    labels: list[str] = field(default_factory=lambda: ["Yes", "No"])  # one token each
    max_examples: int | None = 1000  # per fine-tuning; null takes all
    demonstrations: int = 0  # answered pairs before each question, if the model is not fine-tuned


@dataclass
class SelectorConfig(RoleConfig):
    """The Selector's token budgets are those of `grpo`, so that training and inference share them."""

    samples: int = 8  # answers drawn per list; 1 takes the likeliest answer
    max_lists: int | None = 320  # per round of training; null takes all
    demonstrations: int = 0  # answered lists before each question, if the model is not fine-tuned
    think_tokens: int = 0  # room for reasoning between <think> tags before the answer; 0 answers at once
    cold_start_every_round: bool = False  # otherwise a round continues the last one's model and reward weights


@dataclass
class LlmConfig:
    model: str = "Qwen/Qwen2.5-7B-Instruct"  # a Hugging Face name or a folder
    device: str = "cuda"  # for SFT and inference: every visible GPU, or "cpu"
    cpu_processes: int = 1  # that share SFT and inference on the CPU, as GPUs would
    dtype: str | None = None  # of SFT and inference on the CPU; null leaves it to the plan for the node
    check_fit: bool = True  # refuse a run that by the plan's estimates does not fit the node
    prompts: PromptsConfig = field(default_factory=PromptsConfig)
    enrichment: EnrichmentConfig = field(default_factory=EnrichmentConfig)
    matcher: MatcherConfig = field(default_factory=MatcherConfig)
    selector: SelectorConfig = field(default_factory=SelectorConfig)
    sft: SftConfig = field(default_factory=SftConfig)
    grpo: GrpoConfig = field(default_factory=GrpoConfig)
    inference: InferenceConfig = field(default_factory=InferenceConfig)

    def roles(self) -> dict[str, RoleConfig]:
        """Return the roles that a model plays unless `workflow` switches them off, by their keys."""
        roles: dict[str, RoleConfig] = {"enrichment": self.enrichment} if self.enrichment.enabled else {}
        return roles | {"matcher": self.matcher, "selector": self.selector}

    @property
    def selector_answer_tokens(self) -> int:
        """The most that the Selector may write, its reasoning included."""
        return self.grpo.max_answer_tokens + self.selector.think_tokens

    def engine_of(self, role: RoleConfig) -> str:
        return role.engine or self.inference.engine

    def model_of(self, role: RoleConfig) -> str:
        return role.model or self.model
