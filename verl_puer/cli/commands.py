"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
import os
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import verl_puer
from verl_puer.benchmarks.catalogue import KnownKind
from verl_puer.cli import printing
from verl_puer.cli.output import check_output, write_output
from verl_puer.errors import InputError
from verl_puer.startup import import_lightgbm_alone

app = typer.Typer(
    help="Find the rows of your tables that describe the same thing, from a few known matches or none.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="A folder written by `puer match`, `dedupe` or `resolve`.")
]
Known = Annotated[Path | None, typer.Option(help="Pairs known to match, if you have any: two ids on each line.")]
NewRun = Annotated[Path, typer.Option(help="The run folder. The same command continues where it stopped.")]
Settings = Annotated[list[str] | None, typer.Argument(help="Settings, as key=value.")]
TablesAndSettings = Annotated[
    list[str], typer.Argument(metavar="TABLE... [key=value]...", help="Tables, and settings.")
]
Preset = Annotated[str, typer.Option(help="A YAML file, or compact, thorough, llm, paper or tiny.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the stages and what they need.")]
NodeOption = Annotated[
    str | None,
    typer.Option("--node", help="With --dry-run, plan for these GPUs and GiB each: 4x40, or 4x40,host=256,disk=500."),
]
OutFile = Annotated[Path, typer.Option(help="The file to write: CSV, or Parquet if it ends in .parquet.")]
Force = Annotated[bool, typer.Option("--force", help="Replace --out, even if this command did not write it.")]
Trust = Annotated[bool, typer.Option("--trust", help="Use the programs and servers that someone else's run names.")]
KINDS = "CSV, a workbook, Parquet or JSON, also as .gz or .zip"


@app.command()
def match(
    left: Annotated[Path, typer.Argument(help=f"The left table: {KINDS}.")],
    right: Annotated[Path, typer.Argument(help="The right table.")],
    out: NewRun,
    settings: Settings = None,
    known: Known = None,
    config: Preset = "compact",
    dry_run: DryRun = False,
    node: NodeOption = None,
) -> None:
    """Find the rows of two tables that describe the same thing, and write them to RUN/matches.csv."""
    _check_no_table_among(settings)
    check_node(node, dry_run)
    if dry_run:
        return _print_dry_run(left, right, known, out, config, settings, node)
    import_lightgbm_alone()
    run = verl_puer.match(left, right, known=known, out=out, config=config, overrides=settings or [], progress=True)
    printing.summary(run.summary, out)


@app.command()
def dedupe(
    table: Annotated[Path, typer.Argument(help=f"The table: {KINDS}.")],
    out: NewRun,
    settings: Settings = None,
    known: Known = None,
    config: Preset = "compact",
    dry_run: DryRun = False,
    node: NodeOption = None,
) -> None:
    """Find the duplicates within one table, and write each row's entity to RUN/clusters.csv."""
    _check_no_table_among(settings)
    check_node(node, dry_run)
    if dry_run:
        return _print_dry_run(table, None, known, out, config, settings, node)
    import_lightgbm_alone()
    run = verl_puer.dedupe(table, known=known, out=out, config=config, overrides=settings or [], progress=True)
    printing.summary(run.summary, out)


@app.command()
def resolve(
    arguments: TablesAndSettings,
    out: NewRun,
    known: Annotated[
        Path | None, typer.Option(help="Pairs known to match: left_table,left_id,right_table,right_id.")
    ] = None,
    name: Annotated[
        list[str] | None, typer.Option(help="Each table's name, in order. Default: its file's stem.")
    ] = None,
    config: Preset = "compact",
    dry_run: DryRun = False,
    node: NodeOption = None,
) -> None:
    """Find the entities of any number of tables, and write one merged record for each to RUN/golden.csv."""
    from verl_puer.readers.stacking import by_name

    tables, settings = _tables_and_settings(arguments)
    check_node(node, dry_run)
    named = by_name(tables, name or ())
    if dry_run:
        from verl_puer.planning.dry_run import describe_resolve

        return print(describe_resolve(named, known=known, out=out, config=config, overrides=settings, node=node))
    import_lightgbm_alone()
    run = verl_puer.resolve(named, known, out=out, config=config, overrides=settings, progress=True)
    printing.summary(run.summary, out)


@app.command()
def update(
    folder: RunFolder,
    arguments: TablesAndSettings,
    force: Annotated[bool, typer.Option("--force", help="Go on even if most rows of a table are gone.")] = False,
    trust: Trust = False,
) -> None:
    """Bring a run up to date with its tables as they are now. Cluster ids last, and nothing is trained."""
    tables, settings = _tables_and_settings(arguments)
    run = verl_puer.load(folder, trust=trust).update(tables, overrides=settings, force=force)
    printing.summary(run.summary, folder)


@app.command()
def rules(folder: RunFolder) -> None:
    """Print a few SQL conditions that reproduce a run's matches, and blocking keys."""
    printing.learned_rules(verl_puer.load(folder).rules())


@app.command()
def predict(
    folder: RunFolder,
    out: OutFile,
    left: Annotated[Path | None, typer.Option(help="New left rows. Default: the run's left table.")] = None,
    right: Annotated[Path | None, typer.Option(help="New right rows. Default: the run's right table.")] = None,
    clusters: Annotated[Path | None, typer.Option(help="Also write each given row's cluster id to this file.")] = None,
    force: Force = False,
    trust: Trust = False,
) -> None:
    """Match new rows with a finished run's models, with no training."""
    check_output(out, "predict", force=force)
    if clusters:
        if clusters.resolve() == out.resolve():
            raise InputError("--out and --clusters name the same file. Give each its own.")
        check_output(clusters, "predict", force=force)
    prediction = verl_puer.load(folder, trust=trust).prediction(left, right)
    matches = prediction.matches
    write_output(matches, out, "predict", force=force)
    print(f"Found {len(matches):,} matches. Wrote {out}.")
    if clusters:
        write_output(assigned := prediction.clusters, clusters, "predict", force=force)
        print(f"{assigned['cluster_id'].count():,} of {len(assigned):,} rows belong to a cluster. Wrote {clusters}.")


@app.command()
def score(
    folder: RunFolder,
    pairs: Annotated[Path, typer.Option(help="The pairs to judge: the left id, then the right id.")],
    out: OutFile,
    force: Force = False,
    trust: Trust = False,
) -> None:
    """Judge given pairs with a finished run, whether or not its Blocker found them."""
    check_output(out, "score", force=force)
    scores = verl_puer.load(folder, trust=trust).score(pairs)
    write_output(scores, out, "score", force=force)
    print(f"{scores['match'].sum():,} of {len(scores):,} pairs match. Wrote {out}.")


# An id may start with a hyphen.
@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    folder: RunFolder,
    left_id: Annotated[str, typer.Argument(metavar="ID")],
    right_id: Annotated[str | None, typer.Argument(metavar="[OTHER_ID]")] = None,
    trust: Trust = False,
) -> None:
    """Say what became of one record, or why a pair matched or did not. An id may follow its table, as in crm:17."""
    run = verl_puer.load(folder, trust=trust)
    if right_id is None:
        return printing.record(run.explain(left_id))
    printing.explanation(run.explain(left_id, right_id))


@app.command()
def review(
    folder: RunFolder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
    refit: Annotated[bool, typer.Option("--refit", help="Refit on the saved answers, and serve nothing.")] = False,
    trust: Trust = False,
) -> None:
    """Open a run in the browser, to search it, see why records match, correct it and refit."""
    import_lightgbm_alone()
    if refit:
        return printing.summary(verl_puer.load(folder, trust=trust).refit(progress=True).summary, folder)
    from verl_puer.workbench.server import Server

    with Server(verl_puer.load(folder, trust=trust), port) as server, suppress(KeyboardInterrupt):
        print(f"Review at {server.url}\nEach answer is saved at once. Stop with Ctrl-C.", flush=True)
        if browser and sys.stdout.isatty():
            # A text browser would not return until it had the page.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve()


@app.command()
def evaluate(
    folder: RunFolder,
    gold: Annotated[Path | None, typer.Option(help="Every true match. The known pairs are left out.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="Pairs with a third column of 1 and 0.")] = None,
    entities: Annotated[Path | None, typer.Option(help="Each row's entity, as table,id,entity or id,entity.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the measures as JSON.")] = False,
) -> None:
    """Measure a run's precision, recall and F1, in percent."""
    run = verl_puer.load(folder)
    scores = run.evaluate(gold=gold, pairs=pairs, entities=entities)
    if as_json:
        print(json.dumps(dict(zip(("precision", "recall", "f1"), printing.percent(scores), strict=True))))
        return
    printing.scores(scores)
    if gold:
        printing.blocking(run.blocking(gold))


@app.command()
def benchmark(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[SET]... [key=value]...")] = None,
    config: Annotated[str, typer.Option(help="A preset or YAML file.")] = "compact",
    draws: Annotated[int, typer.Option(min=1, help="How many draws of known pairs to average.")] = 5,
    known: Annotated[KnownKind, typer.Option(help="Which matches each run is given.")] = KnownKind.RANDOM,
    known_pairs: Annotated[int, typer.Option(min=1, help="How many matches each run is given.")] = 50,
    valid: Annotated[bool, typer.Option("--valid", help="Score valid.csv alone, as tuning should.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each run.")] = False,
) -> None:
    """Run public benchmarks, by default the paper's but company. They are in $PUER_DATA_DIR, or downloaded."""
    from verl_puer.benchmarks.runs import Trial, run_benchmarks

    names, settings = ([word for word in arguments or [] if ("=" in word) == kind] for kind in (False, True))
    runs = run_benchmarks(names, Trial(config, settings, known, known_pairs, "valid" if valid else "test"), draws)
    if as_json:
        for figures in runs:
            print(json.dumps(figures), flush=True)
    else:
        printing.benchmarks(list(runs))


@app.command()
def doctor() -> None:
    """Check the installed versions, the GPUs, and that verl loads the plugin."""
    from verl_puer.cli.doctor import diagnose

    checks = diagnose()
    for check in checks:
        print(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}")
    raise typer.Exit(0 if all(check.ok for check in checks) else 1)


def _tables_and_settings(arguments: list[str]) -> tuple[list[str], list[str]]:
    # A file's own name may hold an equals sign, as in month=3/people.csv. Unlike Path, os.path takes a long rule too.
    is_table = ["=" not in word or os.path.isfile(word) for word in arguments]  # noqa: PTH113
    tables, settings = (
        [word for word, own in zip(arguments, is_table, strict=True) if own == kind] for kind in (True, False)
    )
    return tables, settings


def _check_no_table_among(settings: list[str] | None) -> None:
    if extra := [word for word in settings or [] if "=" not in word and Path(word).is_file()]:
        raise InputError(f"{extra[0]} is one table too many for this command. `puer resolve` takes any number.")


def check_node(node: str | None, dry_run: bool) -> None:
    if node is not None and not dry_run:
        raise InputError("--node describes a machine for --dry-run. A real run measures the one that it is on.")


def _print_dry_run(
    left: Path,
    right: Path | None,
    known: Path | None,
    out: Path,
    config: str,
    settings: list[str] | None,
    node: str | None,
) -> None:
    from verl_puer.planning.dry_run import describe_run

    print(describe_run(left, right, known=known, out=out, config=config, overrides=settings or [], node=node))
