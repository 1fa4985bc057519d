"""Builds the Selector's lists: a left record and a few of its candidates."""

import numpy as np
import pandas as pd

from verl_puer.config.core import WorkflowConfig
from verl_puer.tables import View
from verl_puer.data.pairs import among, by_merit
from verl_puer.data.rivals import Cardinality, best_rival, with_rivals


def split_into_lists(scored: pd.DataFrame, size: int) -> pd.DataFrame:
    """Cut each left record's candidates, best first, into lists."""
    order, places = by_merit(scored["left"].to_numpy(), scored["score"].to_numpy())
    return scored.iloc[order].assign(list=np.cumsum(places % size == 0) - 1)


def repeat_in_views(lists: pd.DataFrame, views: range) -> pd.DataFrame:
    """Return one copy of the lists for each view."""
    count = lists["list"].max() + 1 if len(lists) else 0
    return pd.concat([lists.assign(view=view, list=lists["list"] + view * count) for view in views], ignore_index=True)


def training_lists(
    examples: pd.DataFrame,
    scored: pd.DataFrame,
    cardinality: Cardinality,
    views: list[View],
    config: WorkflowConfig,
    seed: int,
) -> pd.DataFrame:
    """Return D_train grouped by left record, and lists with the match removed, split by entity for validation."""
    rows = with_rivals(examples.merge(scored[["left", "right", "similarity", "score"]]), scored)
    matches = rows[rows["label"] == 1]
    versions = [rows]
    if config.hard_negatives:
        # Without its match, a record's best candidate is still wrong. Nothing else teaches that.
        unmatched = scored[~among(scored, matches)]
        for side in cardinality.unique_sides:
            rivals = rows[(rows["label"] == 0) & rows[side].isin(matches[side])]
            versions.append(rivals.assign(**{f"{side}_rival": best_rival(rivals, unmatched, side)}))
    lists = pd.concat(
        [_one_list_each(version, config.list_size).assign(version=at) for at, version in enumerate(versions)]
    )
    lists["list"] = lists.groupby(["version", "left"]).ngroup()
    if config.empty_lists is not None:
        lists = _balance(lists, config.empty_lists)

    entity = views[0].entities(matches)[0]
    lists["validation"] = _hold_out(entity[lists["left"]], lists["label"].to_numpy(bool), config.validation_share, seed)
    known = lists["left"].isin(matches.loc[matches["origin"] == "known", "left"])
    parts = [
        repeat_in_views(lists[known], range(len(views))),
        lists[~known].assign(view=lambda rows: rows["left"] % len(views)),
    ]
    lists = pd.concat([part.assign(part=at) for at, part in enumerate(parts)], ignore_index=True)
    lists["list"] = lists.groupby(["part", "list"]).ngroup()
    return lists.drop(columns=["part", "version"]).sort_values("list", kind="stable", ignore_index=True)


def _one_list_each(rows: pd.DataFrame, size: int) -> pd.DataFrame:
    """Keep each record's matches and its strongest non-matches, best first."""
    kept = rows.sort_values(["label", "score"], ascending=False, kind="stable").groupby("left").head(size)
    return kept.sort_values(["left", "score"], ascending=[True, False], kind="stable")


def _balance(lists: pd.DataFrame, ratio: float) -> pd.DataFrame:
    """Keep the most tempting lists without a match, since "nothing matches" must not be a good constant answer."""
    each = lists.groupby("list").agg(matched=("label", "max"), score=("score", "max"))
    empty = each[each["matched"] == 0]
    dropped = empty.index.difference(empty.nlargest(round(ratio * each["matched"].sum()), "score").index)
    return lists[~lists["list"].isin(dropped)].copy()


def _hold_out(entity: np.ndarray, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Choose entities with and without a match in equal shares, leaving at least one of each kind to train on."""
    rng = np.random.default_rng(seed)
    matched = np.unique(entity[labels])
    kinds = matched, np.setdiff1d(entity, matched)
    chosen = [rng.permutation(kind)[: min(int(np.ceil(share * len(kind))), len(kind) - 1)] for kind in kinds]
    return np.isin(entity, np.concatenate(chosen))
