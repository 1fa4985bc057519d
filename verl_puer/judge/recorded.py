"""A judge's recorded answers, in place of a server."""

from collections import Counter

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Candidates, Flags, Floats, Pairs
from verl_puer.readers.grades import key_as_listed
from verl_puer.scoring.context import Context, Records
from verl_puer.store.lines import digest


class RecordedGrader:
    def __init__(self, grades: pd.Series, max_pairs: int) -> None:
        """`grades` are indexed by the keys of both rows, which need not be in the run's tables yet."""
        self.grades, self.max_pairs, self.usage = grades, max_pairs, Counter[str]()

    @property
    def settings(self) -> str:
        return digest(self.grades.index.tolist(), self.grades.tolist())

    def can_grade(self, pairs: Pairs, records: Records) -> Flags:
        return ~np.isnan(self._look_up(pairs, records))

    def plan(self, pairs: Pairs, records: Records) -> str:
        return f"The judge's recorded grades will be read for up to {len(pairs):,} pairs. Nothing is sent."

    def grade(self, pairs: Candidates, context: Context, records: Records) -> Floats:
        return self._look_up(pairs, records)

    def _look_up(self, pairs: Pairs, records: Records) -> Floats:
        store, shown = records.show(Pairs(*pairs.ends))
        keys = [key_as_listed(table)[rows] for table, rows in zip(store.link.tables, shown.ends, strict=True)]
        return self.grades.reindex(pd.MultiIndex.from_arrays(keys)).to_numpy(float)
