"""Settings of the self-adaptive reward, shared by both sizes of Selector."""

from dataclasses import dataclass


@dataclass
class RewardConfig:
    adaptive: bool = True  # false keeps the weights where they start
    rule: str = "corrective"  # or "paper"
    alpha: float = 0.3  # how far one update moves the weights
    epsilon: float = 1e-6
    beta: float = 0.2  # weight of the similarity term
    max_ratio: float = 4.0  # the corrective rule keeps each weight within this factor of the other
    strict: bool = True  # an answer must partition the candidates; false is the paper's looser check
