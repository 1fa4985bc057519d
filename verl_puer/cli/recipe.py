"""What `recipes/run.sh` calls: one benchmark, from its data to its figures beside the paper's."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from verl_puer.benchmarks.catalogue import BENCHMARKS, find
from verl_puer.cli import printing, run_app
from verl_puer.cli.commands import DryRun, NodeOption, check_node
from verl_puer.config.core import Config
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError
from verl_puer.llm.hub import BUILTIN
from verl_puer.llm.node.choice import needs_gpus, plan_here
from verl_puer.llm.node.hardware import Node, check_driver, driver_fault, visible_cards
from verl_puer.llm.node.software import check_compiler
from verl_puer.llm.playing import uses_vllm

if TYPE_CHECKING:
    from verl_puer.api.run import Run

TINY_ROWS = 120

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
    trial: Annotated[bool, typer.Option("--trial", help="Try the node: a few rows, one step of each stage.")] = False,
    dry_run: DryRun = False,
    node: NodeOption = None,
    domain: Annotated[str, typer.Option(help="llm.prompts.domain, unless the configuration sets it.")] = "",
    instruction: Annotated[str, typer.Option(help="llm.prompts.instruction, likewise.")] = "",
    downloads: Annotated[Path, typer.Option(hidden=True)] = Path("data"),
    profile_file: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one of the paper's benchmarks, and print its precision, recall and F1 beside the paper's."""
    from verl_puer.planning import trial as trials

    benchmark, out = find(name), out or Path("runs", name)
    check_node(node, dry_run)
    if trial and dry_run:
        raise ConfigError("--trial runs the stages, and --dry-run only plans them. Keep one of the two.")
    # This runs twice, before and after the install.
    if profile_file and (fault := driver_fault()):
        logger.warning("nvidia-smi cannot list this machine's GPUs: %s", fault)
    chosen = config or ("llm" if node or visible_cards() else "compact")
    overrides = [f"llm.enrichment.attributes=[{benchmark.attributes}]"] * (chosen == "paper")
    overrides += [*_own_words(chosen, domain=domain, instruction=instruction), *(settings or [])]
    loaded = load_config(chosen, overrides)
    if trial:
        trials.check_triable(loaded)
    if profile_file:
        profile_file.write_text("base" if dry_run else _profile(chosen, loaded, out))
        return

    from verl_puer.api.matching import match
    from verl_puer.benchmarks.download import locate
    from verl_puer.benchmarks.runs import measure
    from verl_puer.benchmarks.sample import Sample
    from verl_puer.planning.dry_run import describe_run

    if chosen != config and chosen == "compact":
        logger.info("No GPU is visible, so this runs the compact models. See `--config llm --dry-run` for the rest.")
    folder = locate(benchmark, downloads)
    if trial:
        few = Sample.draw(folder, pairs=trials.KNOWN_PAIRS, draw=draw).slice(rows or trials.ROWS)
        return printing.trial(trials.run_trial(few.left, few.right, few.known, loaded, out))
    sample = Sample.draw(folder, pairs=known_pairs, draw=draw)
    if rows := rows or (TINY_ROWS if loaded.llm.model.startswith(BUILTIN) else None):
        sample = sample.slice(rows)
    tables = sample.left, sample.right
    if dry_run:
        return print(describe_run(*tables, known=sample.known, out=out, config=chosen, overrides=overrides, node=node))
    run = match(*tables, known=sample.known, out=out, config=chosen, overrides=overrides, progress=True)
    printing.summary(run.summary, out)
    figures = {
        f"{label}: {basis}": printing.percent(scores)
        for label, result in results_by_model(run, Path(chosen).stem).items()
        for basis, scores in measure(result, benchmark, sample).items()
    }
    scope = f"a slice of {len(sample.left)} left rows, so not comparable" if rows else f"draw {draw}"
    printing.figures(
        f"{name}, {known_pairs} known pairs, {scope}",
        {**figures, "the paper's (7B, 50 pairs): test pairs": benchmark.paper},
    )
    if benchmark.has_tables and sample.gold is None:
        print(f"The publisher's archive lists only some matches. To score the whole tables, add {folder}/matches.csv.")


def results_by_model(run: "Run", preset: str) -> dict[str, "Run"]:
    """Return the run under the name of what made its result, and in a cascade also the compact pass alone."""
    label = f"{preset}, {run.config.llm.model if run.config.roles == 'llm' else 'no LLM'}"
    if not run.config.cascade.enabled:
        return {label: run}
    if not run.summary["decisions"]["trust"]:
        return {"compact, since the LLM was not used": run}
    return {"compact, before the LLM": replace(run, results=[run.result.before_judge(run.inputs.task)]), label: run}


def _own_words(config: str, **words: str) -> list[str]:
    """Return the overrides for a recipe's words in the prompts. Those of a configuration come first."""
    prompts = load_config(config).llm.prompts
    return [f"llm.prompts.{name}={text}" for name, text in words.items() if not getattr(prompts, name)]


def _profile(name: str, config: Config, out: Path) -> str:
    """Return the smallest environment of `recipes/setup.sh` that runs `config`. Refuse a node that cannot."""
    if not needs_gpus(config):
        return "cpu" if config.is_neural else "base"
    if not visible_cards():
        raise ConfigError(
            f"--config {name} needs a GPU, and none is visible. "
            "Without one, use --config compact, --config tiny to try the pipeline, or --dry-run."
        )
    check_driver(Node.measure(out), measured=True)
    plan_here(config, out)
    if uses_vllm(config):
        check_compiler()
    return "gpu"


if __name__ == "__main__":
    run_app(app, "run.sh")
