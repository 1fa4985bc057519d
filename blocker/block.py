"""Trains the Blocker alone, writes its candidates, and measures them. See README.md."""

from pathlib import Path
from typing import Annotated

import typer

from verl_puer.api.blocking import block
from verl_puer.cli import printing, run_app

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    left: Path,
    right: Path,
    known: Annotated[Path, typer.Option(help="Pairs known to match: the left id, then the right id.")],
    out: Annotated[Path, typer.Option(help="A folder for the trained Blocker and candidates.csv.")],
    settings: Annotated[list[str] | None, typer.Argument(help="Settings, as key=value.")] = None,
    gold: Annotated[Path | None, typer.Option(help="Matches to measure against. Default: the known pairs.")] = None,
    config: Annotated[str, typer.Option(help="A YAML file, or a preset such as thorough.")] = "compact",
) -> None:
    """Write each left record's likely partners to OUT/candidates.csv."""
    candidates, quality = block(left, right, known=known, gold=gold, out=out, config=config, overrides=settings or [])
    printing.blocking(quality)
    print(f"\n{len(candidates):,} candidates are in {out / 'candidates.csv'}")


if __name__ == "__main__":
    run_app(app, "block.py")
