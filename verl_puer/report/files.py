"""Writes the files of a result."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.config.core import Config
from verl_puer.config.load import to_yaml
from verl_puer.data.csv_files import to_csv
from verl_puer.entities.ids import Entities
from verl_puer.inputs import Inputs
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
    originals, golden = (
        [read.cells for read in inputs.as_read.values()],
        Merger(inputs, config.golden).merge(entities.ids),
    )
    unmatched = [
        cells[~np.isin(np.arange(len(cells)), matched)].sort_index()
        for cells, matched in zip(originals, inputs.task.link.directed(pairs).ends, strict=False)
    ]
    tables = {
        names.MATCHES: matches,
        names.CLUSTERS: clusters,
        names.GOLDEN: golden.records,
        names.GOLDEN_SOURCES: golden.sources,
    }
    tables |= dict(zip(names.UNMATCHED if len(unmatched) > 1 else [names.UNMATCHED_SINGLE], unmatched, strict=True))
    tables |= {} if entities.changes is None else {names.CHANGES: entities.changes}
    tables |= {names.GRADES: grades_of(inputs.task.link, result.scores)} if result.model.judge else {}
    for name, rows in tables.items():
        (out / name).write_bytes(to_csv(rows))
    (out / names.JOINED).write_bytes(
        with_given_types(joined(inputs, matches, pairs), inputs.sides).to_parquet(index=False)
    )

    by_entity = None
    if inputs.task.link.within_one_table:
        by_entity = _by_entity(originals[0], clusters["cluster_id"])
    (out / names.WORKBOOK).write_bytes(render_workbook(matches, pairs, originals, unmatched, by_entity))
    # The report is for passing on, and a column may have been ignored for being private.
    catalogue = Catalogue(inputs, result, entities.ids, golden.records, hides_ignored=True)
    (out / names.REPORT).write_bytes(render_report(summary, catalogue).encode())
    (out / names.CONFIG).write_bytes(to_yaml(config).encode())
    names.write_summary(out, summary)


def _by_entity(cells: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Return the rows of each cluster of several together, after its id. `ids` are indexed by the rows."""
    ids = ids[ids.duplicated(keep=False)]
    rows = cells.iloc[ids.index].copy()
    rows.insert(0, "cluster_id", ids.astype(str).to_numpy(), allow_duplicates=True)
    return rows
