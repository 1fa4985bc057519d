"""Every setting of a run, with the defaults of the `compact` preset."""

from dataclasses import dataclass, field

from verl_puer.config.blocker import BlockerConfig
from verl_puer.config.llm import LlmConfig
from verl_puer.config.reward import RewardConfig


@dataclass
class TablesConfig:
    left_id: str | None = None  # the id columns; null finds them through the known pairs
    right_id: str | None = None
    left_header: int | None = None  # the lines that the headers are on, or 0 for none; null finds them
    right_header: int | None = None
    encoding: str | None = None  # of the text files that are not in Unicode, such as cp1250; null detects it
    align: list[str] | None = None  # the columns to compare, each as left=right; null finds them
    ignore: list[str] = field(default_factory=list)  # columns of either table that are no evidence
    keep: list[str] = field(default_factory=list)  # columns to compare although they are constant or count up
    check_known: bool = True  # refuse known matches that look no more alike than random pairs


@dataclass
class WorkflowConfig:
    rounds: int = 3
    warmup_rounds: int = 1  # lambda: rounds whose negatives the Matcher does not check
    window_step: int = 5  # delta
    list_size: int = 6
    validation_share: float = 0.2  # of the Selector's lists
    confidence: float = 0.7  # the Selector's probability from which a pick becomes a label
    max_confirmed: int = 5000  # pseudo-labelled matches per training
    max_negatives: int = 8000
    empty_lists: float | None = 2.0  # lists without a match, per list with one; null keeps them all
    hard_negatives: bool = True  # rivals of matches are negatives, and make lists with the match removed
    confirm_top_only: bool = True  # only candidates up to ptr_s can be confirmed
    keep_confirmed: bool = True  # confirmed pairs also train the next round's Blocker, Matcher and Selector
    matcher: bool = True  # these three are for ablations
    selector: bool = True
    cotraining: bool = True
    prune: bool = True  # delete a Blocker's or Selector's weights once the next round's exist


@dataclass
class DecisionConfig:
    selector_weight: float = 0.8  # the Selector's share of the log-odds; the Matcher has the rest
    calibrate: bool = True  # shift the log-odds to fit the known pairs
    cutoff: float | None = None  # null takes the probability with the best expected F1
    min_precision: float | None = None  # raises the cut-off until the estimated precision reaches this
    cardinality: str | None = None  # such as one-to-one, which is then enforced; null estimates it and enforces nothing


@dataclass
class CompactConfig:
    """Training of the compact Selector, by GRPO."""

    iterations: int = 3  # each ends with a validation and an update of the reward weights; 0 is SFT alone
    steps: int = 8  # per iteration
    batch_size: int = 32
    group_size: int = 8  # G
    learning_rate: float = 0.05
    clip: float = 0.2
    kl_coefficient: float = 0.001  # eta


@dataclass
class CascadeConfig:
    enabled: bool = False  # run the compact roles first, and give `roles` only their uncertain pairs
    pairs_per_record: float = 0.5  # the most pairs in scope, per row of the smaller table
    held_out: float = 0.4  # the share of known pairs that measure the second pass instead of training it


@dataclass
class RayConfig:
    address: str | None = None  # a running cluster, as HOST:PORT or auto, for the sparse search and compact scoring
    chunk_size: int = 20_000  # rows or pairs in one task


@dataclass
class Config:
    roles: str = "compact"  # or "llm"
    seed: int = 0
    tables: TablesConfig = field(default_factory=TablesConfig)
    blocker: BlockerConfig = field(default_factory=BlockerConfig)
    workflow: WorkflowConfig = field(default_factory=WorkflowConfig)
    reward: RewardConfig = field(default_factory=RewardConfig)
    decision: DecisionConfig = field(default_factory=DecisionConfig)
    compact: CompactConfig = field(default_factory=CompactConfig)
    cascade: CascadeConfig = field(default_factory=CascadeConfig)
    ray: RayConfig = field(default_factory=RayConfig)
    llm: LlmConfig = field(default_factory=LlmConfig)

    def samples(self, left_rows: int) -> bool:
        """Tell whether training sees only a sample. An LLM that reads every candidate needs every row enriched."""
        return left_rows > self.blocker.sample_rows and (self.roles == "compact" or self.cascade.enabled)
