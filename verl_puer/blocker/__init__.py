"""Finds each record's likely partners, by character n-grams and optionally a sentence encoder."""

from verl_puer.blocker.fused import FusedBlocker

__all__ = ["FusedBlocker"]
