"""The roles played by small models on comparison features. They need no GPU and no download."""

from verl_puer.compact.corrector import CompactCorrector
from verl_puer.compact.matcher import CompactMatcher
from verl_puer.compact.pretrained import PretrainedMatcher
from verl_puer.compact.selector import CompactSelector

__all__ = ["CompactCorrector", "CompactMatcher", "CompactSelector", "PretrainedMatcher"]
