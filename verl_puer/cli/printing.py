"""Results, for a person to read. Plain `print` keeps a column name from being taken for markup."""

import math
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from verl_puer.report.wording import decisions, grpo_gains, judge, key_in, named_pairs, rules

if TYPE_CHECKING:
    import pandas as pd

    from verl_puer.api.explain import Explanation
    from verl_puer.api.explain_record import RecordExplanation
    from verl_puer.metrics import PairMetrics
    from verl_puer.rules.learned import LearnedRules

SHOWN_CHARACTERS, SHOWN_MEMBERS = 110, 20
PRECISION_BASES = {"audit": "by your audit", "probabilities": "if the probabilities are about right"}
RECALL_BASES = {
    "audit": "by your audit",
    "known pairs": "by the known pairs, which look typical",
    "copies": "since many rejected pairs look alike. It has learned from exact copies: give other matches with --known",
    "probabilities": "by the probabilities alone. To measure it, audit the result in `puer review`",
}


def summary(run: dict[str, Any], out: Path) -> None:
    counts = run["counts"]
    known, blocking = counts["known_matches"], run["blocking_on_known_pairs"][-1]
    sides = {"Left": "left", "Right": "right"} if run["job"] == "match" else {"Rows": "left"}
    first = [
        (name, f"{counts[f'{side}_rows_matched']:,} of {counts[f'{side}_rows']:,} rows matched")
        for name, side in sides.items()
    ]
    first += [("Clusters", f"{counts['clusters']:,}")] if run["job"] == "match" else []
    if "update" in run:
        first.append(("Update", ", ".join(f"{count:,} {kind}" for kind, count in run["update"].items()) + " rows"))
    if run["changes"] is not None:
        changed = ", ".join(f"{count:,} {kind}" for kind, count in run["changes"].items())
        first.append(("Cluster ids", f"{changed}, as changes.csv lists" if changed else "all as they were"))
    first += [(name, text) for name, text, _ in decisions(run)]
    of_known = (
        f"; {round(blocking['PC'] * known)} of {known} known pairs are in their record's top {blocking['K']}, "
        f"and {counts['known_matches_found_unaided']} are found unaided"
    )
    lines = {
        "Candidates": f"{counts['candidates']:,}" + (of_known if known else ""),
        "Precision": _interval(run["estimates"]["precision"], PRECISION_BASES[run["estimates"]["precision"]["basis"]]),
        "Recall": _interval(run["estimates"]["recall"], RECALL_BASES[run["estimates"]["recall"]["basis"]]),
    }
    if answers := counts["reviewed_matches"] + counts["reviewed_non_matches"]:
        lines["Reviewed"] = f"{answers:,} pairs, of which {counts['reviewed_matches']:,} match"
    if doubtful := run["suspect_known_pairs"]:
        lines["Check"] = f"these known pairs look wrong, and were kept: {named_pairs(doubtful)}"
    if run["rules"]:
        lines["Rules"] = rules(run)
    if gains := grpo_gains(run):
        lines["GRPO"] = gains
    if run["judge"]:
        lines["Judge"] = judge(run)
    if tokens := sum(stage["tokens_read"] + stage["tokens_written"] for stage in run["stages"]):
        lines["LLM tokens"] = f"{tokens:,}"
    lines["Time"] = f"{sum(stage['seconds'] for stage in run['stages']):,.1f} s in {len(run['stages'])} stages"

    predicted = counts["predicted_matches"]
    if run["job"] != "match":
        print(
            f"{counts['left_rows']:,} rows are {counts['clusters']:,} clusters, "
            f"of which {counts['clusters_of_several']:,} have several rows."
        )
    print(f"Found {counts['matches']:,} matches: {counts['matches'] - predicted:,} known and {predicted:,} predicted.")
    for name, text in (*first, *lines.items()):
        print(f"  {name:<12} {printable(text)}")
    if run["job"] == "match":
        print(f"They are in {out / 'matches.csv'}. To look them over, open {out / 'report.html'}")
    else:
        print(f"Each row's cluster is in {out / 'clusters.csv'}, and the merged records in {out / 'golden.csv'}.")
        print(f"To look them over, open {out / 'matches.xlsx'} or {out / 'report.html'}")
    print(f"To search, correct or audit the result, run: puer review {shlex.quote(str(out))}")


def trial(stages: list[dict[str, Any]]) -> None:
    """Print how long each stage took, but for those of the compact pass."""
    print("The trial passed.")
    for stage in stages:
        if not stage["name"].startswith(("inputs", "compact-")):
            tokens = stage["tokens_read"] + stage["tokens_written"]
            print(f"  {stage['name']:<26}{stage['seconds']:>7,.0f} s" + (f"{tokens:>10,} tokens" if tokens else ""))
    minutes = sum(stage["seconds"] for stage in stages) / 60
    print(f"It took {minutes:.1f} minutes, and left nothing behind. For the whole run, leave out --trial.")


def explanation(why: "Explanation") -> None:
    print(f"{why.left_id!r} and {why.right_id!r} {'match' if why.match else 'do not match'}.", *why.reasons, sep="\n")
    print("\nEach field's contribution, in log-odds. Above 0 speaks for a match.")
    for field in why.fields.itertuples():
        amount = "" if math.isnan(field.contribution) else f"{field.contribution:+.1f}"
        for name, value in (field.left_column, field.left), (field.right_column, field.right):
            if name:
                print(f"  {amount:>6}  {printable(name)}: {_cell(value)}")
                amount = ""
    print("\nRivals, the other likeliest pairs of either record:" + " none" * why.rivals.empty)
    for rival in why.rivals.to_dict("records"):
        ids = f"{key_in(rival, 'left')!r} and {key_in(rival, 'right')!r}"
        print(f"  {rival['probability']:6.3f}  {ids}" + ", a match" * rival["match"])


def record(why: "RecordExplanation") -> None:
    def line(id_: str, cells: dict[str, str]) -> str:
        return f"{id_!r}: {_cell(' | '.join(cells.values()))}"

    print(line(why.id, why.record))
    print(
        f"It is in cluster {why.cluster_id}, " + ("alone." if why.members.empty else f"with {len(why.members):,} more:")
    )
    for member in why.members.head(SHOWN_MEMBERS).itertuples():
        print(f"  {line(member.id, member.record)}")
    print("\nIts likeliest candidates in other clusters:" + " none" * why.candidates.empty)
    for candidate in why.candidates.itertuples():
        print(f"  {line(candidate.id, candidate.record)}")
        print(f"    In cluster {candidate.cluster_id}.", *candidate.reasons)


def learned_rules(learned: "LearnedRules") -> None:
    """The lines are SQL, with the figures as comments."""
    if learned.rules.empty:
        print("-- No short rule finds this run's matches.")
    else:
        print(
            "-- Rules. Coverage is the share of the run's matches that one finds, and agreement the share of its pairs"
        )
        print(
            "-- that the run matches. Together: agreement {:.1f}%, coverage {:.1f}%, F1 {:.1f}.".format(
                *percent(learned.together)
            )
        )
    for rule in learned.rules.itertuples():
        print(f"{printable(rule.condition)}  -- coverage {rule.coverage:.1%}, agreement {rule.agreement:.1%}")
    print(f"\n-- Blocking keys. Together: coverage {learned.keys_coverage:.1%}.")
    for key in learned.keys.itertuples():
        print(f"{printable(key.condition)}  -- covers {key.coverage:.1%} in {key.pairs:,} pairs")


def _cell(text: str) -> str:
    return printable(text[:SHOWN_CHARACTERS]) + "…" * (len(text) > SHOWN_CHARACTERS) or "(blank)"


def printable(text: str) -> str:
    """Replace control characters, with which a cell could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _interval(share: dict[str, float], assumption: str) -> str:
    return f"about {share['estimate']:.0%} (90% interval {share['low']:.0%} to {share['high']:.0%}), {assumption}"


def percent(measured: "PairMetrics") -> tuple[float, ...]:
    return tuple(round(100 * share, 2) for share in (measured.precision, measured.recall, measured.f1))


def figures(title: str, rows: dict[str, tuple[float, ...]]) -> None:
    width = max(map(len, rows))
    print(f"\n{title}\n  {'':<{width}} {'P':>7} {'R':>7} {'F1':>7}")
    for name, values in rows.items():
        print(f"  {name:<{width}}", *(f"{value:7.2f}" for value in values))


def scores(measured: "PairMetrics") -> None:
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
