"""A run's decisions in words, for the terminal and for the report."""

from typing import Any


def decisions(run: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Return each decision's name, what was decided, and the setting that overrides it."""
    made, single = run["decisions"], run["job"] == "dedupe"
    sides = [""] if single else ["left ", "right "]
    ids = [
        name if first is None else f"row numbers, counted from {first} (no id column)"
        for name, first in zip(made["id_columns"], made["rows_numbered_from"], strict=True)
    ]
    ignored = [
        f"{side}{name} ({why})"
        for side, columns in zip(sides, made["ignored_columns"], strict=True)
        for name, why in columns.items()
    ]
    aligned = [left if left == right else f"{left}={right}" for left, right in made["alignment"]]
    return [
        ("Ids", " and ".join(ids), "tables.left_id" if single else "tables.left_id, tables.right_id"),
        ("Columns", ", ".join(aligned) or "none aligned", "tables.align"),
        ("Ignored", ", ".join(ignored) or "no column", "tables.ignore, tables.keep"),
        ("Cardinality", ("{}, as set" if made["enforced"] else "mostly {}").format(made["cardinality"]), "cardinality"),
        ("Cut-off", f"{made['cutoff']:.2f}", "cutoff, min_precision"),
    ]


def cascade(run: dict[str, Any]) -> str:
    """Say what came of the second pass."""
    pairs, trust = run["decisions"]["pairs_in_scope"], run["decisions"]["trust"]
    if trust:
        return f"{pairs:,} uncertain pairs reread, trust {trust:.2f}"
    return (
        "the LLM was not used, and this is the compact models' result. It did not clearly tell the held-out known "
        f"pairs from their rivals, so its answers on {pairs:,} uncertain pairs count for nothing"
    )


def grpo_gains(run: dict[str, Any]) -> str:
    """Give each round's validation F1 before and after GRPO, or nothing if there was no GRPO."""
    gains = [
        f"{100 * f1['before']:.1f} to {100 * f1['after']:.1f}" + (" (start kept)" if f1["kept_start"] else "")
        for one in run["rounds"]
        if (f1 := one["validation_f1"])
    ]
    return f"the Selector's validation F1, by round: {', '.join(gains)}" if gains else ""
