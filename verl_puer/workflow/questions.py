"""Chooses the pairs whose answers would teach the most."""

import numpy as np
import pandas as pd
from scipy.special import logit

from verl_puer.tables import View
from verl_puer.tables.graph import SIDES, among
from verl_puer.workflow.fitted import Fitted


def questions(fitted: Fitted, view: View, settled: pd.DataFrame, count: int) -> pd.DataFrame:
    scores = view.once(fitted.scores)
    scores = scores[~among(scores, view.both_ways(settled))]
    doubt = np.abs(logit(scores["probability"]) - logit(fitted.decision.cutoff))
    return scores.loc[doubt.nsmallest(count).index, [*SIDES, "probability"]]
