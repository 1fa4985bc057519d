"""Builds the Selector's training lists: a left record and a few of its labelled candidates."""

from dataclasses import replace

import numpy as np

from verl_puer.config.core import WorkflowConfig
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import LEFT, Flags, Labels, Lists, Rows, Scored, TrainingLists, by_merit, places_by_merit
from verl_puer.data.rivals import Cardinality, Rivals
from verl_puer.scoring.reading import as_lists, repeat_in_views


def training_lists(
    link: Link,
    examples: Labels,
    scored: Scored,
    cardinality: Cardinality,
    views: int,
    config: WorkflowConfig,
    seed: int,
) -> TrainingLists:
    """Return D_train grouped by left record, and lists with the match removed, split by entity for validation."""
    examples = examples[examples.isin(scored)]
    pairs = link.directed(scored[scored.keys.get_indexer(examples.keys)])
    labels, rivals = link.directed(examples), Rivals(link, scored, scored.matcher_logit).of(pairs)
    rows = TrainingLists(
        **Lists.columns(as_lists(pairs, pairs.left, rivals)) | Labels.columns(labels),
        held_out=np.zeros(len(pairs), bool),
    )
    matches, versions = labels.matches, [rows]
    if config.hard_negatives:
        # Without its match, a record's best candidate is still wrong. Nothing else teaches that.
        unmatched = scored.without(matches)
        without_matches = Rivals(link, unmatched, unmatched.matcher_logit)
        for side in cardinality.unique_sides:
            rest = rows[~rows.is_match & np.isin(rows.ends[side], matches.ends[side])]
            rival = without_matches.of(rest)[side]
            versions.append(replace(rest, left_rival=rival) if side == LEFT else replace(rest, right_rival=rival))
    lists = _one_after_another([_one_list_each(version, config.list_size) for version in versions])
    if config.empty_lists is not None:
        lists = _balanced(lists, config.empty_lists)

    entity, _ = link.entities(matches)
    lists = replace(lists, held_out=_hold_out(entity[lists.left], lists.is_match, config.validation_share, seed))
    is_known = np.isin(lists.left, matches.left[matches.is_known_match])
    rest = lists[~is_known]
    return _one_after_another([repeat_in_views(lists[is_known], views), replace(rest, view=rest.left % views)])


def _one_list_each(rows: TrainingLists, size: int) -> TrainingLists:
    """Keep each record's matches and its strongest non-matches, best first."""
    ranked = rows[np.argsort(-rows.matcher_logit, kind="stable")]
    ranked = ranked.concat(ranked.matches, ranked[~ranked.is_match])
    kept = ranked[places_by_merit(ranked.left, np.zeros(len(ranked))) < size]
    return kept[by_merit(kept.left, kept.matcher_logit)[0]]


def _one_after_another(parts: list[TrainingLists]) -> TrainingLists:
    """Join lists, and number them from 0."""
    starts = np.concatenate([np.diff(part.number, prepend=-1) != 0 for part in parts])
    return replace(TrainingLists.concat(*parts), number=np.cumsum(starts) - 1)


def _balanced(lists: TrainingLists, ratio: float) -> TrainingLists:
    """Keep the most tempting lists without a match, since "nothing matches" must not be a good constant answer."""
    matched, leaders = np.unique(lists.matches.number), lists[np.diff(lists.number, prepend=-1) != 0]
    empty = leaders[~np.isin(leaders.number, matched)]
    tempting = empty.number[np.argsort(-empty.matcher_logit, kind="stable")[: round(ratio * len(matched))]]
    return lists[np.isin(lists.number, np.r_[matched, tempting])]


def _hold_out(entity: Rows, is_match: Flags, share: float, seed: int) -> Flags:
    """Choose entities with and without a match in equal shares, leaving at least one of each kind to train on."""
    rng = np.random.default_rng(seed)
    matched = np.unique(entity[is_match])
    kinds = matched, np.setdiff1d(entity, matched)
    chosen = [rng.permutation(kind)[: min(int(np.ceil(share * len(kind))), len(kind) - 1)] for kind in kinds]
    return np.isin(entity, np.concatenate(chosen))
