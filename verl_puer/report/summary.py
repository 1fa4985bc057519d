"""The content of `summary.json`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from verl_puer.config.core import Config
from verl_puer.data.pairs import Labels, Pairs, Scores
from verl_puer.entities.ids import Entities
from verl_puer.inputs import Inputs, Task
from verl_puer.metrics import blocking_quality
from verl_puer.readers.ids import ROW_NUMBER
from verl_puer.report.estimates import precision_of, recall_of
from verl_puer.report.listing import DECIMALS, with_ids
from verl_puer.scoring.estimates import suspects
from verl_puer.scoring.model import Result


def summarise(
    inputs: Inputs, config: Config, result: Result, entities: Entities, audit: tuple[Labels, Labels]
) -> dict[str, Any]:
    """`audit` holds the answers on a random sample of the matches, and on one of the rejected pairs."""
    task, link, scores, decision = inputs.task, inputs.task.link, result.scores, result.model.decision
    predicted, missed = result.matches.without(task.labels), _missed(task, result)
    found, matched = len(task.known) - len(missed), link.directed(Pairs(*result.matches.ends))
    _, sizes = np.unique(entities.ids, return_counts=True)
    precision = precision_of(task, result, audit[0])

    def listed(pairs: Scores, **more: list[str]) -> list[dict[str, Any]]:
        return with_ids(link, pairs, probability=pairs.probability.round(DECIMALS), **more).to_dict("records")

    return {
        "job": inputs.job,
        "counts": {
            "left_rows": len(link.left),
            "right_rows": len(link.right),
            "known_matches": len(task.known),
            "known_non_matches": len(task.given) - len(task.known),
            "reviewed_matches": len(task.answers.matches),
            "reviewed_non_matches": len(task.answers) - len(task.answers.matches),
            "candidates": len(scores),
            "predicted_matches": len(predicted),
            "matches": len(result.matches),
            "left_rows_matched": len(np.unique(matched.left)),
            "right_rows_matched": len(np.unique(matched.right)),
            "known_matches_found_unaided": found,
            "clusters": len(sizes),
            "clusters_of_several": int((sizes > 1).sum()),
        },
        "estimates": {
            "precision": precision,
            "recall": recall_of(task, result, found, audit[1], precision["estimate"]),
        },
        "notes": inputs.notes,
        "tables": _tables(inputs, config, result, entities),
        "rules": _rules(task, result) if config.has_rules else None,
        "judge": _judge(task, config, result),
        "changes": None
        if entities.changes is None
        else entities.changes.groupby("change")["cluster_id"].nunique().to_dict(),
        "suspect_known_pairs": listed(suspects(link, scores, task.known, decision.cardinality)),
        "missed_known_pairs": listed(missed, by=np.where(np.isnan(missed.rank), "blocker", "models").tolist()),
        "decisions": _decisions(inputs, result),
        "blocking_on_known_pairs": blocking_quality(link, scores, task.known, config.blocker)
        .round(6)
        .to_dict("records"),
        "rounds": result.rounds,
    }


def _tables(inputs: Inputs, config: Config, result: Result, entities: Entities) -> list[dict[str, Any]]:
    """Describe the tables of `resolve`."""
    sources, tables = np.array(inputs.tables[0].sources), []
    for layout in inputs.sides[0].layouts:
        ids = entities.ids[sources == layout.name]
        counts = {"rows": len(ids), "duplicates": len(ids) - len(np.unique(ids))}
        is_free = layout.name in (*result.model.decision.duplicate_free, *config.tables.duplicate_free)
        is_set = layout.name in (*config.tables.duplicate_free, *config.tables.with_duplicates)
        tables.append(asdict(layout) | counts | {"duplicate_free": is_free, "as_set": is_set})
    return tables


def _rules(task: Task, result: Result) -> dict[str, Any]:
    """Say what the hard rules did, and where they were overruled."""
    link, labels, scores = task.link, task.labels, result.scores
    required = task.rules.required(scores).without(labels)
    accepted = scores[scores.probability >= result.model.decision.cutoff].without(labels)
    overruling = labels[np.where(labels.is_match, task.rules.forbids(labels), task.rules.requires(labels))]
    joined = int(result.are_matches(link, required).sum())
    return {
        "joined": joined,
        "not_joined": len(required) - joined,
        "kept_apart": int(task.rules.forbids(accepted).sum()),
        "overruled_by": with_ids(link, overruling, match=overruling.is_match).to_dict("records"),
    }


def _judge(task: Task, config: Config, result: Result) -> dict[str, Any] | None:
    """Say what the Judge read, and what came of it."""
    if not (judge := result.model.judge):
        return None
    scores = result.scores.without(task.labels)
    is_moved = (scores.before_judge >= judge.cutoff) != (scores.probability >= result.model.decision.cutoff)
    is_graded = ~np.isnan(scores.grade)
    return {
        "name": "the cascade's models" if judge.trained else config.judge.model or "recorded grades",
        "verdict": judge.verdict,
        "pairs_asked": judge.pairs_in_scope,
        "pairs_graded": int((~np.isnan(result.scores.grade)).sum()),
        "changed_by_grade": int((is_moved & is_graded).sum()),
        "changed_by_learning": int((is_moved & ~is_graded).sum()),
        "log_odds_by_grade": np.round(judge.calibration.log_odds, 2).tolist(),
    }


def _decisions(inputs: Inputs, result: Result) -> dict[str, Any]:
    model, decision, as_read = result.model, result.model.decision, inputs.as_read.values()
    return {
        "id_columns": [read.id_column for read in as_read],
        "rows_numbered_from": [
            min(table.ids, key=lambda id_: (len(id_), id_)) if read.id_column == ROW_NUMBER else None
            for read, table in zip(as_read, inputs.tables, strict=True)
        ],
        "alignment": inputs.task.link.alignment,
        "ignored_columns": [read.ignored for read in as_read],
        "cardinality": decision.cardinality.name,
        "enforced": decision.enforced,
        "known_ranked_first": asdict(decision.cardinality),
        "selector_weight": model.trained.selector_weight,
        "calibration": asdict(model.calibration),
        "cutoff": decision.cutoff,
        "trust": model.judge and model.judge.calibration.trust,
        "pairs_in_scope": model.judge and model.judge.pairs_in_scope,
    }


def _missed(task: Task, result: Result) -> Scores:
    """Return the known pairs that the run would not have found unaided, the least likely first."""
    scores, decision = result.scores, result.model.decision
    pairs = scores[scores.isin(task.known)]
    is_found = ~np.isnan(pairs.rank) & (pairs.probability >= decision.cutoff)
    if task.link.within_one_table:
        # A pair is also found through the other rows of its entity.
        entity, _ = task.link.entities(result.matches)
        rows = np.flatnonzero(np.isin(entity, entity[pairs.left]))
        near = scores[scores.shares_a_row_with(rows, rows) & ~np.isnan(scores.rank)]
        unaided, _ = task.link.entities(decision.matches(Task(task.store, Labels.empty()), near))
        is_found = unaided[pairs.left] == unaided[pairs.right]
    return pairs[~is_found][np.argsort(pairs.probability[~is_found], kind="stable")]
