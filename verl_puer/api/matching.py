"""The jobs: linking two tables, deduplicating one, and resolving any number."""

import os
from collections.abc import Sequence
from pathlib import Path

from verl_puer.api.consent import record_consent
from verl_puer.api.fit import prepare, prepare_stacked, produce
from verl_puer.api.run import Run
from verl_puer.config.core import Config
from verl_puer.config.load import load_config
from verl_puer.errors import InputError
from verl_puer.inputs import Inputs
from verl_puer.readers.sources import Source
from verl_puer.readers.stacking import Sources, by_name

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
    settings = load_config(config, overrides)
    return _run(prepare(left, right, known, settings), settings, out, progress)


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
    settings = load_config(config, overrides)
    return _run(prepare(table, None, known, settings), settings, out, progress)


def resolve(
    tables: Sources,
    known: Source | None = None,
    *,
    out: Place,
    config: Place = "compact",
    overrides: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Find the entities of any number of tables. The other arguments are as in `match`.

    Args:
        tables: A dict by name, or a list, in which a table is named by its file's stem, or else `table1` and so on.
        known: Some pairs that match, as `left_table`, `left_id`, `right_table` and `right_id`.

    Example:
        run = verl_puer.resolve(["crm.csv", "shop.xlsx", "events.csv"], out="runs/customers")
        run.golden.head()
    """
    settings = load_config(config, overrides)
    return _run(prepare_stacked(by_name(tables), known, settings), settings, out, progress)


def _run(inputs: Inputs, settings: Config, out: Place, progress: bool) -> Run:
    produce(inputs, settings, Path(out), progress=progress)
    record_consent(Path(out), settings)
    return Run.load(out, trust=True)
