"""How the roles are asked, in training and afterwards."""

from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.roles import Floats, Matcher, Pairs, Selector
from verl_puer.tables import View
from verl_puer.data.pairs import SIDES, look_up
from verl_puer.data.rivals import best_rival, with_rivals
from verl_puer.scoring.decision import log_odds

# The Selector skips a list whose best candidate the Matcher scores below this.
HOPELESS = -7.0


def ask(role: Matcher | Selector, model: Path, items: Pairs) -> Floats:
    """Return a role's log-odds, without starting a model for nothing."""
    return log_odds(role.predict(model, items)) if len(items) else np.zeros(0)


def promising(lists: pd.DataFrame) -> pd.DataFrame:
    """Return the lists that are worth the Selector's reading."""
    numbers = lists["list"].to_numpy()
    return lists[np.isin(numbers, numbers[lists["score"].to_numpy() > HOPELESS])].reset_index(drop=True)


def for_corrector(scores: pd.DataFrame, view: View, answers: pd.DataFrame) -> Pairs:
    """Return each candidate once, with its rivals, and with its answer as `label`."""
    chances = scores.assign(score=scores["calibrated"])
    pairs = with_rivals(scores, scores).assign(
        **{f"{side}_chance": best_rival(chances, chances, side) for side in SIDES}
    )
    pairs = pairs[pairs["left"] < pairs["right"]] if view.single else pairs
    return Pairs([view], pairs.assign(label=look_up(pairs, answers, "label")))
