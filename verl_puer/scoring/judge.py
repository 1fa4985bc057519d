"""How far a later pass may overrule an earlier one, judged on held-out known pairs and their hard rivals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import fisher_exact

from verl_puer.data.pairs import Floats

SIGNIFICANCE = 0.001


@dataclass(frozen=True)
class Verdict:
    """What a yes and a no are worth, in log-odds."""

    threshold: float = 0.0
    trust: float = 0.0
    for_match: float = 0.0
    against_match: float = 0.0

    @classmethod
    def fit(cls, evidence: Floats, is_match: NDArray[np.bool_]) -> Self:
        """Take the likelihood ratios on the probes, shrunk by how poorly the verdicts separate them."""
        if is_match.all() or not is_match.any():
            return cls()
        # Midway between the two kinds, so that a model which ranks well but leans one way still counts.
        threshold = float(np.median(evidence[is_match]) + np.median(evidence[~is_match])) / 2
        yes = evidence > threshold
        table = np.array([[(yes & kind).sum(), (~yes & kind).sum()] for kind in (is_match, ~is_match)])
        if fisher_exact(table, alternative="greater").pvalue > SIGNIFICANCE:
            return cls()
        rates = (table + 0.5) / (table.sum(axis=1, keepdims=True) + 1)
        # The pairs in scope are harder than the probes, so a middling separation is worth very little there.
        trust = float(rates[0, 0] - rates[1, 0]) ** 2
        return cls(threshold, trust, *(trust * np.log(rates[0] / rates[1])).tolist())

    def change(self, evidence: Floats) -> Floats:
        """Return what to add to the earlier pass's log-odds."""
        return np.where(evidence > self.threshold, self.for_match, self.against_match)
