"""A dry run: the checks of a real one, then its plan."""

import os
from collections.abc import Sequence

from verl_puer.api.fit import prepare
from verl_puer.api.plan import plan
from verl_puer.config.load import load_config
from verl_puer.tables.sheet import Source


def rehearse(
    left: Source, right: Source | None, *, known: Source, config: str | os.PathLike[str], overrides: Sequence[str]
) -> str:
    """Return the stages that `match` would run with these arguments, and the disk and tokens that they need."""
    settings = load_config(config, overrides)
    return str(plan(prepare(left, right, known, settings, dry_run=True), settings))
