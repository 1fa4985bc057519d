"""Writes the files of a result."""

import operator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.config.core import Config
from verl_puer.config.load import to_yaml
from verl_puer.data.csv_files import to_csv
from verl_puer.entities.ids import Entities
from verl_puer.inputs import Inputs
from verl_puer.parallel.workers import workers_here
from verl_puer.report.catalogue import Catalogue
from verl_puer.report.golden import Merger
from verl_puer.report.listing import clusters_of, grades_of, joined, matches_of, with_given_types
from verl_puer.report.page import render_report
from verl_puer.report.workbook import render_workbook
from verl_puer.scoring.model import Result
from verl_puer.store import folder as names


def write_files(
    out: Path, inputs: Inputs, config: Config, result: Result, entities: Entities, summary: dict[str, Any]
) -> None:
    (matches, pairs), clusters = matches_of(inputs, result), clusters_of(inputs, entities.ids)
    link, originals = inputs.task.link, [read.cells for read in inputs.as_read.values()]
    unmatched = [
        cells[~np.isin(np.arange(len(cells)), matched)].sort_index()
        for cells, matched in zip(originals, link.directed(pairs).ends, strict=False)
    ]

    def write_csv(tables: dict[str, pd.DataFrame]) -> None:
        for name, rows in tables.items():
            (out / name).write_bytes(to_csv(rows))

    def write_golden_and_report() -> None:
        golden = Merger(inputs, config.golden).merge(entities.ids)
        write_csv({names.GOLDEN: golden.records, names.GOLDEN_SOURCES: golden.sources})
        # The report is for passing on, and a column may have been ignored for being private.
        catalogue = Catalogue(inputs, result, entities.ids, golden.records, hides_ignored=True)
        (out / names.REPORT).write_bytes(render_report(summary, catalogue).encode())

    def write_the_rest() -> None:
        write_csv({names.MATCHES: matches, names.CLUSTERS: clusters})
        write_csv(
            dict(zip(names.UNMATCHED if len(unmatched) > 1 else [names.UNMATCHED_SINGLE], unmatched, strict=True))
        )
        write_csv({} if entities.changes is None else {names.CHANGES: entities.changes})
        write_csv({names.GRADES: grades_of(link, result.scores)} if result.model.judge else {})
        (out / names.JOINED).write_bytes(
            with_given_types(joined(inputs, matches, pairs), inputs.sides).to_parquet(index=False)
        )
        by_entity = _by_entity(originals[0], clusters["cluster_id"]) if link.within_one_table else None
        (out / names.WORKBOOK).write_bytes(render_workbook(matches, pairs, originals, unmatched, by_entity))

    # The first is mostly Python and the second mostly Arrow, so they run well side by side.
    list(workers_here(config.cores).here(operator.call, [write_golden_and_report, write_the_rest]))
    (out / names.CONFIG).write_bytes(to_yaml(config).encode())
    names.write_summary(out, summary)


def _by_entity(cells: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Return the rows of each cluster of several together, after its id. `ids` are indexed by the rows."""
    ids = ids[ids.duplicated(keep=False)]
    rows = cells.iloc[ids.index].copy()
    rows.insert(0, "cluster_id", ids.astype(str).to_numpy(), allow_duplicates=True)
    return rows
