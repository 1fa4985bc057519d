"""Follows a table's rows into its next version."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process

from verl_puer.data.pairs import Flags, Rows
from verl_puer.data.table import Table, plain_id

# Out of 100. If less of a row is left, its id has come to name something else.
STILL_THE_SAME = 50


@dataclass(frozen=True, eq=False)
class RowChanges:
    successors: Rows  # each earlier row's position now, or -1 if it was deleted
    is_edited: Flags  # by earlier row
    size: int  # of the table now

    @classmethod
    def between(cls, earlier: Table, now: Table, *, numbered: bool) -> Self:
        """A row is found by its id, or else by its cells. If the rows are `numbered`, the cells count first."""
        columns = [name for name in earlier.columns if name in now.columns]
        old, new = (_rows(table, columns) for table in (earlier, now))
        successors = np.full(len(earlier), -1)
        for by in (["text"], ["id"]) if numbered else (["id", "text"], ["id"], ["text"]):
            # Of several copies, the first is paired with the first.
            old, new = (rows.assign(copy=rows.groupby(["source", *by]).cumcount()) for rows in (old, new))
            found = old.merge(new, on=["source", *by, "copy"])
            if "text" not in by and len(found):
                likeness = process.cpdist(
                    found["text_x"], found["text_y"], scorer=fuzz.token_set_ratio, processor=str.lower
                )
                found = found[likeness >= STILL_THE_SAME]
            successors[found["row_x"]] = found["row_y"]
            old, new = old[~old["row"].isin(found["row_x"])], new[~new["row"].isin(found["row_y"])]
        before, after = (_texts(table, columns) for table in (earlier, now))
        return cls(successors, (successors >= 0) & (before != after[successors]), len(now))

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


def _texts(table: Table, columns: list[str]) -> np.ndarray:
    return np.array(
        list(map("\n".join, zip([""] * len(table), *(table.columns[name] for name in columns), strict=True))), object
    )


def _rows(table: Table, columns: list[str]) -> pd.DataFrame:
    ids, texts = list(map(plain_id, table.ids)), _texts(table, columns)
    return pd.DataFrame({"source": table.sources or "", "id": ids, "text": texts, "row": range(len(table))})
