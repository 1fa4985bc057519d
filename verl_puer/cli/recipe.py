"""What `recipes/run.sh` calls: one benchmark, from its data to its figures beside the paper's."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from verl_puer.benchmarks.catalogue import BENCHMARKS, find
from verl_puer.cli import printing, run_app
from verl_puer.config.core import Config
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError
from verl_puer.llm.grpo import visible_gpus

TINY_MODEL, TINY_ROWS = "builtin:tiny", 120

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
logger = logging.getLogger("verl_puer.recipe")


@app.command()
def recipe(
    name: Annotated[str, typer.Argument(metavar="SET", help=", ".join(BENCHMARKS))],
    settings: Annotated[list[str] | None, typer.Argument(help="Settings, as key=value.")] = None,
    config: Annotated[
        str | None, typer.Option(help="A preset or YAML file. Default: llm, or compact with no GPU.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: runs/SET.")] = None,
    known_pairs: Annotated[int, typer.Option(min=1, help="How many matches the run is given.")] = 50,
    draw: Annotated[int, typer.Option(min=0, help="Which draw of known pairs.")] = 0,
    rows: Annotated[int | None, typer.Option(min=2, help=f"Use only this many left rows. tiny: {TINY_ROWS}.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the stages and what they need.")] = False,
    downloads: Annotated[Path, typer.Option(hidden=True)] = Path("data"),
    profile_file: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one of the paper's benchmarks, and print its precision, recall and F1 beside the paper's."""
    benchmark = find(name)
    chosen = config or ("llm" if visible_gpus() else "compact")
    overrides = [f"llm.enrichment.attributes=[{benchmark.attributes}]"] * (chosen == "paper") + (settings or [])
    loaded = load_config(chosen, overrides)
    if profile_file:
        profile_file.write_text("base" if dry_run else _profile(chosen, loaded))
        return

    from verl_puer.api.benchmark import measure
    from verl_puer.api.dry_run import rehearse
    from verl_puer.api.matching import match
    from verl_puer.benchmarks.download import locate
    from verl_puer.benchmarks.sample import Sample

    if chosen != config and chosen == "compact":
        logger.info("No GPU is visible, so this runs the compact models. See `--config llm --dry-run` for the rest.")
    sample = Sample.draw(locate(benchmark, downloads), pairs=known_pairs, draw=draw)
    if rows := rows or (TINY_ROWS if loaded.llm.model == TINY_MODEL else None):
        sample = sample.slice(rows)
    if dry_run:
        print(rehearse(sample.left, sample.right, known=sample.known, config=chosen, overrides=overrides))
        return
    out = out or Path("runs", name)
    run = match(
        sample.left, sample.right, known=sample.known, out=out, config=chosen, overrides=overrides, progress=True
    )
    printing.summary(run.summary, out)
    label = f"{Path(chosen).stem}, {loaded.llm.model if loaded.roles == 'llm' else 'no LLM'}"
    figures = {
        f"{label}: {basis}": printing.percent(scores) for basis, scores in measure(run, benchmark, sample).items()
    }
    scope = f"a slice of {len(sample.left)} left rows, so not comparable" if rows else f"draw {draw}"
    printing.figures(
        f"{name}, {known_pairs} known pairs, {scope}",
        {**figures, "the paper's (7B, 50 pairs): test pairs": benchmark.paper},
    )


def _profile(name: str, config: Config) -> str:
    """Return the smallest environment of `recipes/setup.sh` that runs `config`."""
    llm = config.llm
    local = config.roles == "llm" and any(llm.engine_of(role) != "server" for role in llm.roles().values())
    if not (local and llm.device == "cuda"):
        return "cpu" if config.roles == "llm" or config.blocker.encoder else "base"
    if not visible_gpus():
        raise ConfigError(
            f"--config {name} needs a GPU, and none is visible. "
            "Without one, use --config compact, --config tiny to try the pipeline, or --dry-run."
        )
    return "gpu"


if __name__ == "__main__":
    run_app(app, "run.sh")
