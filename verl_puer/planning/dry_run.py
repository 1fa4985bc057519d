"""A dry run: the checks of a real one, then its plan."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from verl_puer.api.fit import prepare, prepare_stacked
from verl_puer.config.core import Config
from verl_puer.config.load import load_config
from verl_puer.inputs import Inputs
from verl_puer.llm.node.choice import plan_ahead
from verl_puer.planning.costs import plan
from verl_puer.readers.sources import Source


def describe_run(
    left: Source,
    right: Source | None,
    *,
    known: Source | None,
    out: Path,
    config: str | os.PathLike[str],
    overrides: Sequence[str],
    node: str | None = None,
) -> str:
    """Return the stages that `match` would run with these arguments, and the disk and tokens that they need.

    `node` describes the machine to plan for, such as `4x40`.
    """
    settings = load_config(config, overrides)
    return _describe(prepare(left, right, known, settings, dry_run=True), settings, out, node)


def describe_resolve(
    tables: Mapping[str, Source],
    *,
    known: Source | None,
    out: Path,
    config: str,
    overrides: Sequence[str],
    node: str | None,
) -> str:
    """The same for `resolve`."""
    settings = load_config(config, overrides)
    return _describe(prepare_stacked(tables, known, settings, dry_run=True), settings, out, node)


def _describe(inputs: Inputs, settings: Config, out: Path, node: str | None) -> str:
    if node_plan := plan_ahead(settings, out, node):
        return f"{node_plan}\n\n{plan(inputs, node_plan.config, out)}"
    return str(plan(inputs, settings, out))
