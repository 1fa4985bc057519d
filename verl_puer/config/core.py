"""Every setting of a run, with the defaults of the `compact` preset."""

from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from verl_puer.config.blocker import BlockerConfig
from verl_puer.config.llm import LlmConfig
from verl_puer.config.reward import RewardConfig, check_settings
from verl_puer.config.server import JudgeConfig
from verl_puer.config.validation import NonNegative, Positive, Share, StrictShare, TwoOrMore, one_of
from verl_puer.errors import ConfigError

Cardinality = Annotated[str, one_of("one-to-one", "one-to-many", "many-to-one", "many-to-many")]


@dataclass
class TablesConfig:
    left_id: str | None = None  # the id columns; null finds them through the known pairs
    right_id: str | None = None
    ids: list[str] = field(default_factory=list)  # the id columns of `resolve`: one for all tables, or one for each
    left_header: NonNegativeInt | None = None  # the lines that the headers are on, or 0 for none; null finds them
    right_header: NonNegativeInt | None = None
    encoding: str | None = None  # of the text files that are not in Unicode, such as cp1250; null detects it
    align: list[str] | None = None  # the columns to compare, each as left=right; null finds them
    ignore: list[str] = field(default_factory=list)  # columns of either table that are no evidence
    keep: list[str] = field(default_factory=list)  # columns to compare although they are constant or count up
    check_known: bool = True  # refuse known matches that look no more alike than random pairs
    check_memory: bool = True  # refuse tables that would not fit in this machine's memory
    duplicate_free: list[str] = field(default_factory=list)  # tables of `resolve` that hold each entity once at most
    with_duplicates: list[str] = field(default_factory=list)  # and those that do not; the rest are found out

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            b"a".decode(encoding or "utf-8", "ignore")
        except (LookupError, ValueError) as error:
            raise ValueError("must name a text encoding such as cp1250, gbk or shift_jis") from error
        return encoding


@dataclass
class WorkflowConfig:
    rounds: PositiveInt = 3
    stop_when_settled: bool = True  # the compact roles skip the remaining rounds once one changes little
    warmup_rounds: NonNegativeInt = 1  # lambda: rounds whose negatives the Matcher does not check
    window_step: NonNegativeInt = 5  # delta
    list_size: TwoOrMore = 6
    validation_share: StrictShare = 0.2  # of the Selector's lists
    confidence: StrictShare = 0.7  # the Selector's probability from which a pick becomes a label
    max_confirmed: NonNegativeInt = 5000  # pseudo-labelled matches per training
    max_negatives: PositiveInt = 8000
    empty_lists: NonNegative | None = 2.0  # lists without a match, per list with one; null keeps them all
    hard_negatives: bool = True  # rivals of matches are negatives, and make lists with the match removed
    confirm_top_only: bool = True  # only candidates up to ptr_s can be confirmed
    keep_confirmed: bool = True  # confirmed pairs also train the next round's Blocker, Matcher and Selector
    pretrained: bool = True  # start from the pretrained Matcher's labels; without it, known pairs are needed
    matcher: bool = True  # these three are for ablations
    selector: bool = True
    cotraining: bool = True
    prune: bool = True  # delete a Blocker's or Selector's weights once the next round's exist

    @model_validator(mode="after")
    def _someone_scores(self) -> Self:
        if not (self.matcher or self.selector):
            raise ConfigError("workflow.matcher and workflow.selector are both false. Keep one of them.")
        return self


@dataclass
class DecisionConfig:
    selector_weight: Share = 0.8  # the Selector's share of the log-odds; the Matcher has the rest
    calibrate: bool = True  # shift the log-odds to fit the known pairs
    cutoff: StrictShare | None = None  # null takes the probability with the best expected F1
    min_precision: StrictShare | None = None  # raises the cut-off until the estimated precision reaches this
    cardinality: Cardinality | None = None  # is enforced on the result; null estimates it and enforces nothing

    @model_validator(mode="after")
    def _one_cutoff(self) -> Self:
        if self.cutoff and self.min_precision:
            raise ConfigError("decision.cutoff and decision.min_precision both set the cut-off. Keep one of them.")
        return self


@dataclass
class RulesConfig:
    """SQL conditions over a pair's rows, `l` and `r`."""

    always: list[str] = field(default_factory=list)
    never: list[str] = field(default_factory=list)


@dataclass
class CompactConfig:
    """Training of the compact Selector, by GRPO."""

    iterations: NonNegativeInt = 3  # each ends with a validation and an update of the reward weights; 0 is SFT alone
    steps: PositiveInt = 8  # per iteration
    batch_size: PositiveInt = 32
    group_size: TwoOrMore = 8  # G
    learning_rate: Positive = 0.05
    clip: Positive = 0.2
    kl_coefficient: NonNegative = 0.001  # eta


@dataclass
class CrossEncoderConfig:
    """The Matcher of `roles: cross-encoder`."""

    model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    learning_rate: Positive = 5e-5
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 16
    max_tokens: TwoOrMore = 128  # of both records together


@dataclass
class CascadeConfig:
    enabled: bool = False  # run the compact roles first, and give `roles` only their uncertain pairs
    pairs_per_record: Positive = 0.5  # the most pairs in scope, per row of the smaller table
    held_out: StrictShare = 0.4  # the share of known pairs that measure the second pass instead of training it


@dataclass
class RayConfig:
    address: str | None = None  # a running cluster, as HOST:PORT or auto, for the sparse search and compact scoring
    chunk_size: PositiveInt = 20_000  # rows or pairs in one task


@dataclass
class Config:
    roles: Annotated[str, one_of("compact", "cross-encoder", "llm")] = "compact"
    seed: NonNegativeInt = 0
    cores: PositiveInt | None = None  # how many the search and the compact models use; null is all
    tables: TablesConfig = field(default_factory=TablesConfig)
    blocker: BlockerConfig = field(default_factory=BlockerConfig)
    workflow: WorkflowConfig = field(default_factory=WorkflowConfig)
    reward: RewardConfig = field(default_factory=RewardConfig)
    decision: DecisionConfig = field(default_factory=DecisionConfig)
    rules: RulesConfig = field(default_factory=RulesConfig)
    golden: dict[str, str] = field(default_factory=dict)  # by field, how a cluster's value is chosen
    compact: CompactConfig = field(default_factory=CompactConfig)
    cross_encoder: CrossEncoderConfig = field(default_factory=CrossEncoderConfig)
    judge: JudgeConfig = field(default_factory=JudgeConfig)
    cascade: CascadeConfig = field(default_factory=CascadeConfig)
    ray: RayConfig = field(default_factory=RayConfig)
    llm: LlmConfig = field(default_factory=LlmConfig)

    @model_validator(mode="after")
    def _reward_and_roles(self) -> Self:
        check_settings(self.reward, prefix="reward.")
        if self.judge.enabled and self.cascade.enabled:
            raise ConfigError("A cascade trains a judge of its own. Leave out either it or judge.url and judge.grades.")
        for name in filter(self.llm_plays, self.llm.roles()):
            self.llm.check_role(name)
        return self

    def llm_plays(self, role: str) -> bool:
        """Tell whether a language model plays the role with this key in `llm`."""
        switches = {"matcher": self.workflow.matcher, "selector": self.workflow.selector}
        return self.roles == "llm" and switches.get(role, self.llm.enrichment.enabled)

    @property
    def has_rules(self) -> bool:
        return bool(self.rules.always or self.rules.never or self.tables.duplicate_free)

    @property
    def is_neural(self) -> bool:
        """Tell whether any role needs torch."""
        return self.roles != "compact" or bool(self.blocker.encoder)

    def samples(self, left_rows: int) -> bool:
        """Tell whether training sees only a sample. An LLM that reads every candidate needs every row enriched."""
        return left_rows > self.blocker.sample_rows and (self.roles != "llm" or self.cascade.enabled)
