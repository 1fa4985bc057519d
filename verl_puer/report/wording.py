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
