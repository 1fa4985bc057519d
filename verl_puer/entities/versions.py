"""Follows rows into their tables' next version."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from verl_puer.data.pairs import Flags, Rows
from verl_puer.data.table import Table, plain_id
from verl_puer.features.nearest import nearest_rows
from verl_puer.features.terms import DIMENSIONS, Tokens
from verl_puer.features.vectors import row_dots, scale_terms, unit_rows

# Cosines of rare n-grams. Below the first, a row's id has come to name something else. With no ids to go by, an edited
# row must reach the second.
SAME_WITH_ID, SAME_WITHOUT_ID = 0.25, 0.7
RARITY_ROWS = 2000


@dataclass(frozen=True, eq=False)
class RowChanges:
    successors: Rows  # each earlier row's position now, or -1 if it was deleted
    is_edited: Flags  # by earlier row
    size: int  # of the table now

    @classmethod
    def between(cls, earlier: Table, now: Table, *, numbered: bool) -> Self:
        """Both must have the same columns."""
        successors = follow([earlier], [now], numbered=numbered)
        return cls(successors, (successors >= 0) & (_cells(earlier) != _cells(now)[successors]), len(now))

    @property
    def unchanged(self) -> Rows:
        """Each earlier row's position now, or -1 if it was deleted or edited."""
        return np.where(self.is_edited, -1, self.successors)

    @property
    def changed_rows(self) -> Rows:
        """The rows that were added or edited, by their positions now."""
        return np.setdiff1d(np.arange(self.size), self.unchanged)

    def counts(self) -> dict[str, int]:
        kept = int((self.successors >= 0).sum())
        return {"added": self.size - kept, "edited": int(self.is_edited.sum()), "deleted": len(self.successors) - kept}


def follow(earlier: Sequence[Table], now: Sequence[Table], *, numbered: bool) -> Rows:
    """Return which record each earlier one is now, or -1. If the rows are `numbered`, their ids say nothing.

    A row is found by its text, or else by its id if it is still alike. Its own table is searched first.
    """
    old, new = _records(earlier), _records(now)
    successors, sample = np.full(len(old), -1), Tokens.of(old["text"][:RARITY_ROWS].tolist()).terms("grams")
    rarity = np.log((sample.shape[0] + 1) / (np.bincount(sample.indices, minlength=DIMENSIONS) + 1), dtype=np.float32)

    def vectors(texts: pd.Series) -> csr_matrix:
        return unit_rows(scale_terms(Tokens.of(texts.tolist()).terms("grams"), rarity))

    def by_text(columns: list[str]) -> pd.DataFrame:
        # Of several copies, the first is paired with the first.
        left, right = (rows.assign(copy=rows.groupby([*columns, "text"]).cumcount()) for rows in (old, new))
        return left.merge(right, on=[*columns, "text", "copy"])

    def by_id(columns: list[str]) -> pd.DataFrame:
        found = old.merge(new, on=[*columns, "id"])
        likeness = row_dots(vectors(found["text_x"]), vectors(found["text_y"])) if len(found) else 0
        return _best(found.assign(likeness=likeness), SAME_WITH_ID)

    def by_likeness() -> pd.DataFrame:
        near, likeness = nearest_rows(vectors(old["text"]), vectors(new["text"]).T.tocsr(), 1)
        rows = {"row_x": old["row"].to_numpy()[near.left], "row_y": new["row"].to_numpy()[near.right]}
        return _best(pd.DataFrame(rows | {"likeness": likeness}), SAME_WITHOUT_ID)

    searches: list[Callable[[], pd.DataFrame]]
    if numbered:
        searches = [partial(by_text, ["source"]), partial(by_text, []), by_likeness]
    else:
        searches = [partial(by_text, ["source", "id"]), partial(by_text, ["source"]), partial(by_id, ["source"])]
        searches += [partial(by_text, ["id"]), partial(by_text, []), partial(by_id, [])]
    for search in searches:
        if len(old) and len(new):
            found = search()
            successors[found["row_x"]] = found["row_y"]
            old, new = old[~old["row"].isin(found["row_x"])], new[~new["row"].isin(found["row_y"])]
    return successors


def _best(found: pd.DataFrame, least: float) -> pd.DataFrame:
    found = found[found["likeness"] >= least].sort_values("likeness", ascending=False, kind="stable")
    return found.drop_duplicates("row_x").drop_duplicates("row_y")


def _records(tables: Sequence[Table]) -> pd.DataFrame:
    def of(table: Table) -> pd.DataFrame:
        texts = [" ".join(filter(None, cells)).lower() for cells in zip(*table.columns.values(), strict=True)]
        return pd.DataFrame({"source": table.table_names, "id": list(map(plain_id, table.ids)), "text": texts})

    return pd.concat(map(of, tables), ignore_index=True).reset_index(names="row")


def _cells(table: Table) -> np.ndarray:
    rows = zip(table.table_names, *table.columns.values(), strict=True)
    return np.array(list(map("\n".join, rows)), object)
