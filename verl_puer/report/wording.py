"""A run's decisions in words, for the terminal and for the report."""

from typing import Any

MAX_NAMED = 10
DISTRUST = {
    "untested": "too few sure matches and non-matches could be put to it to test it. Give some known pairs, "
    "or raise judge.max_pairs",
    "unreadable": "most of its answers were missing, cut off or not in the form that was asked for. To ask the same "
    "model again, use another --out",
    "inaccurate": "it did not tell sure matches from sure non-matches that look like them. Try a stronger model",
    "inconsistent": "its grades of the doubtful pairs could not be told from guesses. Try a stronger model",
}


def decisions(run: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Return each decision's name, what was decided, and the setting that overrides it."""
    made, single = run["decisions"], run["job"] != "match"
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
    named = [("Ids", " and ".join(ids), "tables.left_id" if single else "tables.left_id, tables.right_id")]
    if run["job"] == "resolve":
        setting = "tables.ids, tables.align, tables.duplicate_free, tables.with_duplicates"
        named = [("Table", _table(table), setting) for table in run["tables"]]
    return [
        *named,
        ("Columns", ", ".join(aligned) or "none aligned", "tables.align"),
        ("Ignored", ", ".join(ignored) or "no column", "tables.ignore, tables.keep"),
        ("Cardinality", ("{}, as set" if made["enforced"] else "mostly {}").format(made["cardinality"]), "cardinality"),
        ("Cut-off", f"{made['cutoff']:.2f}", "cutoff, min_precision"),
    ]


def _table(table: dict[str, Any]) -> str:
    own = "duplicate-free" if table["duplicate_free"] else "has duplicates of its own"
    own = f"{own}, as set" if table["as_set"] else f"seems {own}" if table["duplicate_free"] else own
    found = f" ({table['duplicates']:,} found)" if table["duplicates"] or not table["duplicate_free"] else ""
    renamed = "".join(f"; {column} is {field}" for column, field in table["fields"].items() if column != field)
    return f"{table['name']}: {table['rows']:,} rows, {own}{found}; ids in {table['id_column']}{renamed}"


def rules(run: dict[str, Any]) -> str:
    """Say what the hard rules did."""
    own = run["rules"]
    text = f"{own['joined']:,} pairs are joined, and {own['kept_apart']:,} that the models accept are kept apart"
    if own["not_joined"]:
        text += f"; {own['not_joined']:,} are not joined, since a `never` or your own answer lies between them"
    if own["overruled_by"]:
        text += f"; your known pairs and answers overrule a rule on {named_pairs(own['overruled_by'])}"
    return text


def named_pairs(pairs: list[dict[str, Any]]) -> str:
    named = [" with ".join(repr(key_in(pair, side)) for side in ("left", "right")) for pair in pairs[:MAX_NAMED]]
    return ", ".join(named) + (f" and {len(pairs) - MAX_NAMED:,} more" if len(pairs) > MAX_NAMED else "")


def key_in(pair: dict[str, Any], side: str) -> str:
    """Return the key of one row of a listed pair: its id, after its table if that is listed."""
    return ":".join(pair[name] for name in (f"{side}_table", f"{side}_id") if name in pair)


def judge(run: dict[str, Any]) -> str:
    """Say what came of the Judge."""
    own = run["judge"]
    if own["verdict"] == "trusted":
        return (
            f"trusted, with {own['pairs_graded']:,} pairs graded by {own['name']}. That changed the answer on "
            f"{own['changed_by_grade']:,} of them, and on {own['changed_by_learning']:,} similar pairs"
        )
    return (
        f"the LLM was not used, and the result is as without it. It was stopped after {own['pairs_asked']:,} pairs, "
        f"since {DISTRUST[own['verdict']]}"
    )


def grpo_gains(run: dict[str, Any]) -> str:
    """Give each round's validation F1 before and after GRPO, or nothing if there was no GRPO."""
    gains = [
        f"{100 * f1['before']:.1f} to {100 * f1['after']:.1f}" + (" (start kept)" if f1["kept_start"] else "")
        for one in run["rounds"]
        if (f1 := one["validation_f1"])
    ]
    return f"the Selector's validation F1, by round: {', '.join(gains)}" if gains else ""
