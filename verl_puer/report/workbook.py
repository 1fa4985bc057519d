"""The matches side by side, the entities and the unmatched rows, as a workbook in which every cell is text."""

from dataclasses import replace

import pandas as pd

from verl_puer.data.pairs import Pairs
from verl_puer.report.xlsx import Sheet, to_xlsx

# A spreadsheet is slow well before its own limit, and the CSV files hold every row.
MAX_ROWS = 100_000
# An entity of n rows has n² pairs, which say no more than its rows do.
MAX_PAIRS_BESIDE_ENTITIES = 10_000


def render_workbook(
    matches: pd.DataFrame,
    pairs: Pairs,
    originals: list[pd.DataFrame],
    unmatched: list[pd.DataFrame],
    by_entity: pd.DataFrame | None = None,
) -> bytes:
    """Return the XLSX file. `pairs` are the rows of `originals` that `matches` lists."""
    shown = matches.head(MAX_ROWS if by_entity is None else MAX_PAIRS_BESIDE_ENTITIES)
    records = [
        original.iloc[rows[: len(shown)]].add_prefix(f"{side}: ").reset_index(drop=True)
        for side, original, rows in (("left", originals[0], pairs.left), ("right", originals[-1], pairs.right))
    ]
    side_by_side = pd.concat([shown[["probability", "source"]].astype(str), *records], axis=1)
    sheets = [_sheet("Matches", side_by_side, len(matches))]
    if by_entity is not None:
        starts = ~by_entity.iloc[:MAX_ROWS, 0].duplicated().to_numpy()
        sheets.append(replace(_sheet("Entities", by_entity, len(by_entity)), starts_a_group=starts))
    titles = ["Unmatched"] if len(unmatched) == 1 else ["Unmatched left", "Unmatched right"]
    sheets += [_sheet(title, rows, len(rows)) for title, rows in zip(titles, unmatched, strict=True)]
    return to_xlsx(sheets, shown=int(by_entity is not None))


def _sheet(title: str, rows: pd.DataFrame, total: int) -> Sheet:
    rows = rows.head(MAX_ROWS)
    return Sheet(title, rows, f"{total - len(rows):,} more rows are in the run's CSV files." * (total > len(rows)))
