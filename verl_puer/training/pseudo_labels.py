"""Builds D_train: the matches, and non-matches that nobody labelled."""

import numpy as np
import pandas as pd

from verl_puer.config.core import WorkflowConfig
from verl_puer.errors import InputError
from verl_puer.data.pairs import Floats
from verl_puer.tables import View
from verl_puer.data.pairs import SIDES, among, union
from verl_puer.data.rivals import Cardinality
from verl_puer.training.pointers import Window

# Where a record may have a second match, a rival that outscores this share of the matches is left unlabelled.
RIVAL_QUANTILE = 0.05
SURELY_UNIQUE = 0.95
MIN_NEGATIVES = 200
# These three apply where no side is unique.
SEED_QUANTILE, SURE_PICK, NEAR_COPY = 0.7, 0.9, 0.9


def strangers(view: View, candidates: pd.DataFrame, window: Window, seed: int) -> pd.DataFrame:
    """Return random pairs that were not retrieved, for tables whose lists end before the window begins."""
    wanted = max(MIN_NEGATIVES - int((candidates["rank"] >= window.end).sum()), 0)
    rng = np.random.default_rng(seed)
    pairs = pd.DataFrame(
        {"left": rng.integers(len(view.left), size=wanted), "right": rng.integers(len(view.right), size=wanted)}
    )
    return view.without_self(pairs[~among(pairs, candidates)]).drop_duplicates().assign(similarity=0.0, rank=window.end)


def propose_negatives(
    candidates: pd.DataFrame,
    matches: pd.DataFrame,
    window: Window,
    cardinality: Cardinality,
    config: WorkflowConfig,
    seed: int,
    single: bool = False,
) -> pd.DataFrame:
    """Return N_RAG and, on a side where matches are unique, the rivals of `matches`. `sure` ones need no checking."""
    rest = candidates[~among(candidates, matches)]
    far = rest[rest["rank"] >= window.end].assign(origin="window", sure=False)
    if config.hard_negatives and not cardinality.unique_sides:
        # No match refutes its rivals here. But unless the known matches are set against their own near candidates,
        # some of which do match, the Matcher learns only that alike is the same.
        known = matches[matches["origin"] == "known"]
        near = rest[rest["left"].isin(known["left"]) | rest["right"].isin(known["right"])].assign(origin="rival")
        return union(near, far.sample(min(len(far), len(near) or len(far)), random_state=seed)).assign(sure=True)
    parts = []
    # In one table both sides are alike, so neither can be trusted for being the better one.
    surest = 1 if single else max(cardinality.left, cardinality.right)
    for side in cardinality.unique_sides if config.hard_negatives else []:
        sure = cardinality.share(side) >= min(surest, SURELY_UNIQUE)
        parts.append(rest[rest[side].isin(matches[side])].assign(origin="rival", sure=sure))
    return union(pd.concat([*parts, far]).sort_values("sure", ascending=False, kind="stable"))


def check(negatives: pd.DataFrame, match_scores: Floats) -> pd.DataFrame:
    """The checker: keep the proposed negatives that the Matcher, whose log-odds are in `score`, agrees with."""
    limit = np.where(negatives["origin"] == "rival", np.quantile(match_scores, RIVAL_QUANTILE), 0)
    agreed = negatives[negatives["sure"] | (negatives["score"] < limit)]
    # A Matcher that calls everything a match is in no position to check.
    return agreed if len(agreed) else negatives


def confirm_without_rivals(rows: pd.DataFrame, picked: Floats, known: pd.DataFrame) -> pd.Series:
    """Return which pairs to confirm where no side is unique, so that no rival can expose a wrong pick.

    The Selector must be surer than usual, or the pair must outscore most known matches. Near copies are left out,
    since they would teach that a source's boilerplate makes a match.
    """
    outscores = rows["score"] >= rows.loc[among(rows, known), "score"].quantile(SEED_QUANTILE)
    return ((picked >= SURE_PICK) | outscores) & (rows["similarity"] < NEAR_COPY)


def limit_negatives(negatives: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Keep the most similar half of `count`, and draw the other half from the rest."""
    if len(negatives) <= count:
        return negatives
    ranked = negatives.sort_values("similarity", ascending=False, kind="stable")
    return pd.concat(
        [ranked.iloc[: count // 2], ranked.iloc[count // 2 :].sample(count - count // 2, random_state=seed)]
    )


def training_examples(labels: pd.DataFrame, confirmed: pd.DataFrame, negatives: pd.DataFrame) -> pd.DataFrame:
    """Return each pair once, with its `label` and `origin`. What the user gave overrules what was inferred."""
    parts = labels, confirmed.assign(label=1), negatives.assign(label=0)
    examples = union(*(part[[*SIDES, "label", "origin"]] for part in parts))
    if examples["label"].all():
        raise InputError(
            "The tables are too small to learn from: no pair can be taken as a non-match. "
            "Add rows, or add a known non-match (a third column `label`, with 0)."
        )
    return examples


def in_views(examples: pd.DataFrame, views: int) -> pd.DataFrame:
    """Show known matches in every view (P_enr), and spread the rest evenly so that a view says nothing of a label."""
    known = (examples["origin"] == "known") & (examples["label"] == 1)
    copies = [examples[known].assign(view=view) for view in range(views)]
    return pd.concat([*copies, examples[~known].assign(view=lambda rows: rows["left"] % views)], ignore_index=True)
