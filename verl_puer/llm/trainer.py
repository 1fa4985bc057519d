"""What the roles ask of the programs that train their models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from verl_puer.llm.engines import Model


@dataclass(frozen=True)
class Example:
    """The tokens that a model reads, and those that it should then write."""

    prompt: Sequence[int]
    answer: Sequence[int]


class Trainer(Protocol):
    """Supervised fine-tuning. Both calls resume what an interrupted one left in `scratch`."""

    def fine_tune(self, model: Model, examples: Sequence[Example], out: Path, scratch: Path) -> float:
        """Write a LoRA adapter to `out`, continuing the model's own if it has one. Return the epochs trained."""

    def merge(self, model: Model, scratch: Path) -> Path:
        """Fold the adapter into its base, and return the whole model's folder, which is inside `scratch`."""
