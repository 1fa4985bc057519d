"""The updater's state: the current weights and the validations that led to them. Needs neither verl nor torch."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from verl_puer.config.reward import RewardConfig
from verl_puer.reward import Weights, update_weights

STATE_FILE = "puer_state.json"


@dataclass(frozen=True)
class Validation:
    """One validation's counts, and the weights in force after it."""

    step: int
    tp: int
    fp: int
    fn: int
    invalid_share: float
    w_pos: float
    w_neg: float

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    @property
    def f1(self) -> float:
        return 2 * self.tp / max(2 * self.tp + self.fp + self.fn, 1)


@dataclass
class RewardState:
    """What is saved beside each checkpoint."""

    run: dict[str, str]  # what the run trains on, to tell its checkpoints from another run's
    weights: Weights
    history: list[Validation] = field(default_factory=list)
    tokens_read: int = 0
    tokens_written: int = 0

    @classmethod
    def load(cls, checkpoint: Path) -> Self:
        """Read the state of a `global_step_N` folder."""
        saved = json.loads((checkpoint / STATE_FILE).read_text())
        history = [Validation(**entry) for entry in saved["history"]]
        return cls(**{**saved, "weights": Weights(**saved["weights"]), "history": history})

    def save(self, checkpoint: Path) -> None:
        """Write the state into a `global_step_N` folder, atomically."""
        checkpoint.mkdir(parents=True, exist_ok=True)
        draft = checkpoint / f"{STATE_FILE}.tmp"
        draft.write_text(json.dumps(asdict(self), indent=1))
        draft.replace(checkpoint / STATE_FILE)

    def has(self, step: int) -> bool:
        """Tell whether the validation of `step` is already counted."""
        return any(entry.step == step for entry in self.history)

    def record(self, seen: Validation, config: RewardConfig) -> None:
        """Add a validation and update the weights. That of step 0 is a baseline, and leaves them alone."""
        if config.adaptive and seen.step > 0:
            rates = {"alpha": config.alpha, "epsilon": config.epsilon, "max_ratio": config.max_ratio}
            self.weights = update_weights(self.weights, seen.fp, seen.fn, rule=config.rule, **rates)
        self.history.append(replace(seen, **asdict(self.weights)))
