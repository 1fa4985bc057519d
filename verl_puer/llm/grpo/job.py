"""What a GRPO run takes and gives."""

from dataclasses import dataclass
from pathlib import Path

from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.plugin.history import Validation
from verl_puer.reward import Weights
from verl_puer.roles import SCRATCH


@dataclass(frozen=True)
class GrpoJob:
    """One run of verl's trainer."""

    model: str | Path  # a Hugging Face folder or name: a whole model with its tokenizer, not an adapter
    train: Path
    validation: Path
    out: Path  # may hold an interrupted attempt, and may be renamed afterwards
    weights: Weights
    reward: RewardConfig
    grpo: GrpoConfig
    seed: int = 0
    final: bool = False  # no training will continue its model, which is so stored in the precision that it runs in

    @property
    def checkpoints(self) -> Path:
        """The folder of verl's own files, which only an unfinished run needs."""
        return self.out / SCRATCH / "verl"


@dataclass(frozen=True)
class GrpoResult:
    """The outcome of a run."""

    model: Path  # a Hugging Face folder inside `out`, with the model of the best validation F1
    step: int  # that model's step; 0 is the starting model
    weights: Weights  # after the last update
    history: list[Validation]  # the first is of the starting model
    tokens_read: int  # in the prompts of all sampled answers, validation included
    tokens_written: int
