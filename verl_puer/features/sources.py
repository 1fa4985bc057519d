"""In `resolve`, a table may hold each entity once at most. Two of its rows are then seldom a match, however alike."""

from collections.abc import Collection

import numpy as np
from scipy.special import expit, logit

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Flags, Floats, Pairs

# Siblings look like sure matches now and then, so a table is duplicate-free while fewer of its rows have one in it.
MAX_SHARE = 0.02
DOUBT = 3.0  # in log-odds, so that a sure match still holds


def duplicate_free_sources(link: Link, sure: Pairs, known: Pairs) -> list[str]:
    """Return the tables that hold no `known` match, and hardly any `sure` one."""
    sources = np.array(link.left.sources)
    if not len(sources):
        return []
    sure, known = (link.directed(pairs[sources[pairs.left] == sources[pairs.right]]) for pairs in (sure, known))
    names, sizes = np.unique(sources, return_counts=True)
    doubled = np.bincount(names.searchsorted(sources[np.unique(sure.left)]), minlength=len(names))
    return names[(doubled < MAX_SHARE * sizes) & ~np.isin(names, sources[known.left])].tolist()


def within_one_of(link: Link, pairs: Pairs, names: Collection[str]) -> Flags:
    """Return which pairs have both their rows in one of these tables."""
    if not names:
        return np.zeros(len(pairs), bool)
    sources = np.array(link.left.sources)
    return np.isin(sources, list(names))[pairs.left] & (sources[pairs.left] == sources[pairs.right])


def with_source_doubt(link: Link, pairs: Pairs, probability: Floats, duplicate_free: Collection[str]) -> Floats:
    """Lower the probability of the pairs within a duplicate-free table."""
    return np.where(within_one_of(link, pairs, duplicate_free), expit(logit(probability) - DOUBT), probability)
