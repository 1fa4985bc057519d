"""What a pass of the workflow leaves behind: enough to judge any pair without training again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from verl_puer.roles import Floats, Matcher, Pairs, Roles, Selector
from verl_puer.tables import View
from verl_puer.tables.graph import SIDES, among, look_up
from verl_puer.tables.rivals import Cardinality, with_rivals
from verl_puer.workflow.decision import Calibration, Decision, combine, log_odds
from verl_puer.workflow.views import load_views

# The Selector skips a list whose best candidate the Matcher scores below this.
HOPELESS = -7.0


@dataclass(frozen=True)
class Fitted:
    models: dict[str, Path]  # by role, and the enriched `views`
    decision: Decision
    scores: pd.DataFrame  # every candidate, with `similarity`, `rank`, `grown`, `score` and `probability`
    rounds: list[dict[str, int]]  # each round's pointers and label counts

    def save(self, out: Path, root: Path) -> Path:
        models = {role: path.relative_to(root).as_posix() for role, path in self.models.items()}
        state = {"models": models, "decision": asdict(self.decision), "rounds": self.rounds}
        (out / "fitted.json").write_text(json.dumps(state, indent=1))
        self.scores.to_parquet(out / "scores.parquet", index=False)
        return out

    @classmethod
    def load(cls, folder: Path, root: Path) -> Self:
        state = json.loads((folder / "fitted.json").read_text())
        saved = state["decision"]
        saved |= {
            "cardinality": Cardinality(**saved["cardinality"]),
            "calibration": Calibration(**saved["calibration"]),
        }
        decision = Decision(**saved)
        models = {role: root / path for role, path in state["models"].items()}
        return cls(models, decision, pd.read_parquet(folder / "scores.parquet"), state["rounds"])

    def judge(self, pairs: pd.DataFrame, view: View, roles: Roles, list_size: int) -> Floats:
        """Return the probability of pairs that were not candidates. Each competes with the stored pairs only."""
        views = load_views(self.models["views"], view)[:1]
        pairs = pairs[SIDES].assign(view=0).reset_index(drop=True)
        pairs["similarity"] = roles.blocker.predict(self.models["blocker"], Pairs(views, pairs))
        pairs["score"] = ask(roles.matcher, self.models["matcher"], Pairs(views, pairs))
        pairs["list"] = pairs.index
        best = self.scores.sort_values("score", ascending=False, kind="stable").groupby("left").head(list_size - 1)
        company = pairs[["left", "list", "view"]].merge(best, on="left")
        lists = pd.concat([company, pairs])[pairs.columns].sort_values(["list", "score"], ascending=[True, False])
        lists = promising(with_rivals(lists, self.scores))
        lists["picked"] = ask(roles.selector, self.models["selector"], Pairs(views, lists))
        pairs["picked"] = look_up(pairs, lists[among(lists, pairs)], "picked")
        probability = self.decision.calibration.probability(combine(pairs, self.decision.selector_weight))
        return self.decision.settle(pairs, probability, view)


def ask(role: Matcher | Selector, model: Path, items: Pairs) -> Floats:
    """Return a role's log-odds, without starting a model for nothing."""
    return log_odds(role.predict(model, items)) if len(items) else np.zeros(0)


def promising(lists: pd.DataFrame) -> pd.DataFrame:
    """Return the lists that are worth the Selector's reading."""
    return lists[lists.groupby("list")["score"].transform("max") > HOPELESS].reset_index(drop=True)
