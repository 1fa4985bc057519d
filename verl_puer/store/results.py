"""What a pass of the workflow leaves behind: enough to judge any pair without training again."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from verl_puer.scoring.decision import Decision


@dataclass(frozen=True)
class Fitted:
    """In `scores`, `probability` is the models' own, and `match` is the final answer, which heeds the user's labels."""

    models: dict[str, Path]  # by role, and the enriched `views`
    decision: Decision
    scores: pd.DataFrame  # every candidate, also with `similarity`, `rank`, `grown`, `score`, `picked`, `calibrated`
    rounds: list[dict[str, Any]]  # each round's pointers, label counts and reward weights

    def save(self, out: Path, root: Path) -> Path:
        models = {role: path.relative_to(root).as_posix() for role, path in self.models.items()}
        state = {"models": models, "decision": asdict(self.decision), "rounds": self.rounds}
        (out / "fitted.json").write_text(json.dumps(state, indent=1))
        self.scores.to_parquet(out / "scores.parquet", index=False)
        return out

    @classmethod
    def load(cls, folder: Path, root: Path) -> Self:
        state = json.loads((folder / "fitted.json").read_text())
        models = {role: root / path for role, path in state["models"].items()}
        scores = pd.read_parquet(folder / "scores.parquet")
        return cls(models, Decision.from_json(state["decision"]), scores, state["rounds"])

    @cached_property
    def matches(self) -> pd.DataFrame:
        return self.scores[self.scores["match"]]
