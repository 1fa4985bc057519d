"""The two jobs: linking two tables, and deduplicating one."""

import os
from collections.abc import Sequence
from pathlib import Path

from verl_puer.api.consent import record_consent
from verl_puer.api.fit import prepare, produce
from verl_puer.api.run import Run
from verl_puer.config.load import load_config
from verl_puer.errors import InputError
from verl_puer.readers.sources import Source

Place = str | os.PathLike[str]


def match(
    left: Source,
    right: Source,
    *,
    known: Source | None = None,
    out: Place,
    config: Place = "compact",
    overrides: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Find every matching pair of two tables. The same call continues where it stopped.

    Args:
        left: A table, as a path or as a pandas or Polars DataFrame.
        right: The other table. Its columns may differ.
        known: Some pairs that match: the left id, then the right id. They are optional, and improve the estimates.
        out: The folder to write the run to.
        config: A preset or a YAML file.
        overrides: Settings, each as `key=value`.
        progress: Show a progress bar.

    Example:
        run = verl_puer.match("shop.csv", "supplier.xlsx", out="runs/products")
        run.matches.head()
    """
    if right is None:
        raise InputError("There is no right table. To find the duplicates in one table, call `dedupe`.")
    return _run(left, right, known, out, config, overrides, progress)


def dedupe(
    table: Source,
    *,
    known: Source | None = None,
    out: Place,
    config: Place = "compact",
    overrides: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Find the rows of one table that describe the same thing. The arguments are as in `match`.

    Example:
        run = verl_puer.dedupe("people.csv", out="runs/people")
    """
    return _run(table, None, known, out, config, overrides, progress)


def _run(
    left: Source,
    right: Source | None,
    known: Source | None,
    out: Place,
    config: Place,
    overrides: Sequence[str],
    shown: bool,
) -> Run:
    settings = load_config(config, overrides)
    produce(prepare(left, right, known, settings), settings, Path(out), progress=shown)
    record_consent(Path(out), settings)
    return Run.load(out, trust=True)
