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
    known: Source,
    out: Place,
    config: Place = "compact",
    overrides: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Find every matching pair of `left` and `right`, and write the run to the folder `out`.

    The tables and `known` (left id, then right id) are paths or DataFrames. `config` is a preset or a YAML file, and
    `overrides` are `key=value` settings. Calling it again with the same arguments continues where it stopped.
    """
    if right is None:
        raise InputError("There is no right table. To find the duplicates in one table, call `dedupe`.")
    return _run(left, right, known, out, config, overrides, progress)


def dedupe(
    table: Source,
    *,
    known: Source,
    out: Place,
    config: Place = "compact",
    overrides: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Find the rows of one table that describe the same thing. The arguments are as in `match`."""
    return _run(table, None, known, out, config, overrides, progress)


def _run(
    left: Source, right: Source | None, known: Source, out: Place, config: Place, overrides: Sequence[str], shown: bool
) -> Run:
    settings = load_config(config, overrides)
    produce(prepare(left, right, known, settings), settings, Path(out), progress=shown)
    record_consent(Path(out), settings)
    return Run.load(out, trust=True)
