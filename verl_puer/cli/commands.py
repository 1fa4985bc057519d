"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
from pathlib import Path
from typing import Annotated

import typer

import verl_puer
from verl_puer.cli import printing
from verl_puer.errors import InputError

app = typer.Typer(
    help="Find every matching pair of two tables, from a few pairs known to match.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder written by `puer match`.")]


@app.command()
def match(
    left: Annotated[Path, typer.Argument(help="The left table, as CSV.")],
    right: Annotated[Path, typer.Argument(help="The right table, as CSV.")],
    known: Annotated[Path, typer.Option(help="Pairs known to match: the left id, then the right id.")],
    out: Annotated[Path, typer.Option(help="The run folder. The same command continues where it stopped.")],
    settings: Annotated[list[str] | None, typer.Argument(help="Settings, as key=value.")] = None,
    config: Annotated[str, typer.Option(help="A YAML file, or compact, thorough, llm, paper or tiny.")] = "compact",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the stages and what they need.")] = False,
) -> None:
    """Learn from the known pairs, and write every match to RUN/matches.csv."""
    if dry_run:
        from verl_puer.api.dry_run import rehearse

        print(rehearse(left, right, known=known, config=config, overrides=settings or []))
        return
    run = verl_puer.match(left, right, known=known, out=out, config=config, overrides=settings or [], progress=True)
    printing.summary(run.summary, out)


@app.command()
def score(
    folder: RunFolder,
    pairs: Annotated[Path, typer.Option(help="The pairs to judge: the left id, then the right id.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
) -> None:
    """Judge given pairs with a finished run, whether or not its Blocker found them."""
    from verl_puer.workflow.folder import write_atomically

    if out.is_dir() or (out.exists() and not out.read_bytes().startswith(b"left_id,right_id,probability,match\n")):
        raise InputError(f"{out} exists, and is not an earlier output of `puer score`. Choose another --out.")
    scores = verl_puer.load(folder).score(pairs)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, scores.to_csv(index=False, lineterminator="\n").encode())
    print(f"{scores['match'].sum():,} of {len(scores):,} pairs match. Wrote {out}.")


@app.command()
def evaluate(
    folder: RunFolder,
    gold: Annotated[Path | None, typer.Option(help="Every true match. The known pairs are left out.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="Pairs with a third column of 1 and 0.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the measures as JSON.")] = False,
) -> None:
    """Measure a run's precision, recall and F1, in percent."""
    run = verl_puer.load(folder)
    scores = run.evaluate(gold=gold, pairs=pairs)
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
    known_pairs: Annotated[int, typer.Option(min=1, help="How many matches each run is given.")] = 50,
    valid: Annotated[bool, typer.Option("--valid", help="Score valid.csv alone, as tuning should.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each run.")] = False,
) -> None:
    """Run public benchmarks, by default all but company. They are read from $PUER_DATA_DIR, or downloaded to data/."""
    from verl_puer.api.benchmark import run_benchmarks

    names, settings = ([word for word in arguments or [] if ("=" in word) == kind] for kind in (False, True))
    runs = run_benchmarks(names, config, settings, draws=draws, pairs=known_pairs, split="valid" if valid else "test")
    if as_json:
        for figures in runs:
            print(json.dumps(figures), flush=True)
    else:
        printing.benchmarks(list(runs))


@app.command()
def doctor() -> None:
    """Check the installed versions, the GPUs, and that verl loads the plugin."""
    from verl_puer.api.doctor import diagnose

    checks = diagnose()
    for check in checks:
        print(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}")
    raise typer.Exit(0 if all(check.ok for check in checks) else 1)
