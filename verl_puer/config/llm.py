"""Settings of the roles that a language model plays."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.server import ServerConfig
from verl_puer.config.validation import Device, Dtype, NonNegative, Positive, Share, one_of
from verl_puer.errors import ConfigError

Engine = Annotated[str, one_of("vllm", "transformers", "server")]


@dataclass
class SftConfig:
    """LoRA fine-tuning through LLaMA-Factory."""

    executable: str = "llamafactory-cli"  # may lie in another environment
    lora_rank: Annotated[int, Field(gt=0, le=512)] = 16  # vLLM loads no larger adapter
    learning_rate: Positive = 1e-4
    epochs: Positive = 3.0
    batch_size: PositiveInt = 16  # examples per step, over all GPUs together
    micro_batch_size: PositiveInt = 4  # the most that one GPU holds at once
    overrides: dict[str, Any] = field(default_factory=dict)  # handed to LLaMA-Factory unchanged


@dataclass
class InferenceConfig:
    engine: Engine = "vllm"
    tensor_parallel: PositiveInt = 1  # GPUs per copy of the model; as many copies run as the GPUs allow
    batch_tokens: PositiveInt = 16384  # the size of a padded batch, for transformers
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
    engine: Engine | None = None  # replaces llm.inference.engine for this role
    fine_tune: bool = True  # false uses the model as it comes


@dataclass
class EnrichmentConfig(RoleConfig):
    enabled: bool = True
    max_prompt_tokens: PositiveInt = 1024  # longer records are summarised to fit
    attributes: list[str] = field(default_factory=list)  # if empty, the model proposes them and a vote decides
    max_attributes: PositiveInt = 6
    min_vote_share: Share = 0.25
    views: PositiveInt = 3  # m
    own_view: bool = True  # the first view enriches each record alone, so that no value is copied from a partner
    temperature: NonNegative = 0.7  # of the pairwise views
    max_value_length: PositiveInt = 48  # characters
    max_pairs: PositiveInt = 64  # known pairs that vote and that the model is fine-tuned on

    @field_validator("attributes")
    @classmethod
    def _plain_names(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names) or not all(re.fullmatch(r"\w[\w -]*", name) for name in names):
            raise ValueError("must be distinct names of letters, digits, _, - or spaces")
        return names


@dataclass
class MatcherConfig(RoleConfig):
    max_prompt_tokens: PositiveInt = 1024
    labels: list[str] = field(default_factory=lambda: ["Yes", "No"])  # one token each
    max_examples: PositiveInt | None = 1000  # per fine-tuning; null takes all
    demonstrations: NonNegativeInt = 0  # answered pairs before each question, if the model is not fine-tuned

    @field_validator("labels")
    @classmethod
    def _two_words(cls, labels: list[str]) -> list[str]:
        if len(labels) != 2 or labels[0] == labels[1]:
            raise ValueError("must be two different words, the one for a match first")
        return labels


@dataclass
class SelectorConfig(RoleConfig):
    """The Selector's token budgets are those of `grpo`, so that training and inference share them."""

    samples: PositiveInt = 8  # answers drawn per list; 1 takes the likeliest answer
    max_lists: PositiveInt | None = 320  # per round of training; null takes all
    demonstrations: NonNegativeInt = 0  # answered lists before each question, if the model is not fine-tuned
    think_tokens: NonNegativeInt = 0  # room for reasoning between <think> tags before the answer; 0 answers at once
    cold_start_every_round: bool = False  # otherwise a round continues the last one's model and reward weights


@dataclass
class LlmConfig:
    model: str = "Qwen/Qwen2.5-7B-Instruct"  # a Hugging Face name or a folder
    device: Device = "cuda"  # for SFT and inference: every visible GPU, or "cpu"
    cpu_processes: PositiveInt = 1  # that share SFT and inference on the CPU, as GPUs would
    dtype: Dtype | None = None  # of SFT and inference on the CPU; null leaves it to the plan for the node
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

    def check_role(self, name: str) -> None:
        """Raise a ConfigError if these settings cannot run that role. Only a role that plays has to pass."""
        role = self.roles()[name]
        if self.dtype == "float32" and self.device == "cuda":
            raise ConfigError("llm.dtype must be bfloat16 on GPUs, not 'float32'.")
        if self.engine_of(role) == "server" and role.fine_tune:
            raise ConfigError(
                f"A server cannot run a model that is fine-tuned here. Set llm.{name}.fine_tune=false, "
                f"or llm.{name}.engine to vllm or transformers."
            )
        if self.engine_of(role) == "vllm" and self.device == "cpu":
            key = f"llm.{name}.engine" if role.engine else "llm.inference.engine"
            raise ConfigError(f"vLLM needs GPUs. With llm.device=cpu, set {key}=transformers.")
        if name == "selector":
            self.grpo.check_combination()

    @property
    def selector_answer_tokens(self) -> int:
        """The most that the Selector may write, its reasoning included."""
        return self.grpo.max_answer_tokens + self.selector.think_tokens

    def engine_of(self, role: RoleConfig) -> str:
        return role.engine or self.inference.engine

    def model_of(self, role: RoleConfig) -> str:
        return role.model or self.model
