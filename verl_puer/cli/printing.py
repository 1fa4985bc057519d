"""Results, for a person to read. Plain `print` keeps a column name from being taken for markup."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from verl_puer.metrics import Scores


def summary(run: dict[str, Any], out: Path) -> None:
    counts, decisions = run["counts"], run["decisions"]
    known, blocking = counts["known_matches"], run["blocking_on_known_pairs"][-1]
    lines = {
        "Left": f"{counts['left_rows_matched']:,} of {counts['left_rows']:,} rows matched",
        "Right": f"{counts['right_rows_matched']:,} of {counts['right_rows']:,} rows matched",
        "Ids": " and ".join(decisions["id_columns"]),
        "Columns": ", ".join(a if a == b else f"{a} = {b}" for a, b in decisions["alignment"]) or "none aligned",
        "Candidates": f"{counts['candidates']:,}; {round(blocking['PC'] * known)} of {known} known pairs "
        f"are in their record's top {blocking['K']}",
        "Cardinality": f"mostly {decisions['cardinality']}",
        "Cut-off": f"{decisions['cutoff']:.2f}; unaided, it finds {counts['known_matches_found_unaided']} known pairs",
        "Precision": _interval(run["estimates"]["precision"], "if the probabilities are about right"),
        "Recall": _interval(run["estimates"]["recall"], "if the known pairs are typical matches"),
    }
    if doubtful := run["suspect_known_pairs"]:
        pairs = ", ".join(f"{pair['left_id']!r} with {pair['right_id']!r}" for pair in doubtful)
        lines["Check"] = f"these known pairs look wrong, and were kept: {pairs}"
    if decisions["trust"] is not None:
        lines["Cascade"] = f"{decisions['pairs_in_scope']:,} uncertain pairs reread, trust {decisions['trust']:.2f}"
    if tokens := sum(stage["tokens_read"] + stage["tokens_written"] for stage in run["stages"]):
        lines["LLM tokens"] = f"{tokens:,}"
    lines["Time"] = f"{sum(stage['seconds'] for stage in run['stages']):,.1f} s in {len(run['stages'])} stages"

    print(f"Found {counts['matches']:,} matches: {known:,} known and {counts['predicted_matches']:,} predicted.")
    for name, text in lines.items():
        print(f"  {name:<12} {text}")
    print(f"They are in {out / 'matches.csv'}")


def _interval(share: dict[str, float], assumption: str) -> str:
    return f"about {share['estimate']:.0%} (90% interval {share['low']:.0%} to {share['high']:.0%}), {assumption}"


def percent(measured: "Scores") -> tuple[float, ...]:
    return tuple(round(100 * share, 2) for share in (measured.precision, measured.recall, measured.f1))


def figures(title: str, rows: dict[str, tuple[float, ...]]) -> None:
    width = max(map(len, rows))
    print(f"\n{title}\n  {'':<{width}} {'P':>7} {'R':>7} {'F1':>7}")
    for name, values in rows.items():
        print(f"  {name:<{width}}", *(f"{value:7.2f}" for value in values))


def scores(measured: "Scores") -> None:
    print("Precision {:.2f}, recall {:.2f}, F1 {:.2f}".format(*percent(measured)))
    print(
        f"{measured.correct:,} of {measured.predicted:,} predicted pairs are right, of {measured.actual:,} true ones."
    )


def blocking(quality: "pd.DataFrame") -> None:
    print("\nBlocking, with K candidates per left record: recall (PC), precision (PQ) and pairs spared (RR)")
    print((quality.set_index("K") * 100).reset_index().to_string(index=False, float_format="{:.2f}".format))


def benchmarks(runs: list[dict[str, Any]]) -> None:
    """Print each set's means over its draws, and the standard deviation of its F1."""
    import pandas as pd

    sets = pd.DataFrame(runs).drop(columns="draw").groupby("set", sort=False)
    table = sets.mean().map("{:.2f}".format)
    for name in table.filter(like="F1"):
        table[name] += sets[name].std(ddof=0).map(" ± {:.2f}".format)
    print(table.replace(r"nan.*", "", regex=True).to_string(index_names=False))
