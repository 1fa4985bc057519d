"""Answered examples, shown before each question to a model that is not fine-tuned (appendix H of the paper)."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from verl_puer.data.table import Record

FILE = "demonstrations.json"


@dataclass(frozen=True)
class Demonstration:
    records: Sequence[Record]
    answer: str


def save_demonstrations(demonstrations: Sequence[Demonstration], model: Path) -> None:
    if demonstrations:
        (model / FILE).write_text(json.dumps(list(map(asdict, demonstrations))))


def load_demonstrations(model: Path) -> list[Demonstration]:
    saved = json.loads((model / FILE).read_text()) if (model / FILE).exists() else []
    return [Demonstration(**one) for one in saved]
