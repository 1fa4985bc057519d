"""Finds records by their words, in any script."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from verl_puer.data.pairs import Rows
from verl_puer.features.scripts import fold
from verl_puer.inputs import Inputs

MAX_TERMS = 20


class SearchIndex:
    def __init__(self, inputs: Inputs) -> None:
        self._dataset, keys = inputs.dataset, inputs.dataset.keys
        cells = [row for read in inputs.as_read.values() for row in read.cells[read.record_columns].to_numpy().tolist()]
        texts = [
            fold(" ".join(["", key, key.rpartition(":")[2], *row, ""])) for key, row in zip(keys, cells, strict=True)
        ]
        self._order = inputs.file_order
        self._texts = pa.array(texts, pa.large_string()).take(self._order)

    def find(self, text: str) -> Rows:
        """Return the records that hold every word: one with that id first, then those that hold the words whole."""
        terms = fold(text).split()[:MAX_TERMS]
        places, texts = np.arange(len(self._order) if terms else 0), self._texts
        for term in terms:
            holds = pc.match_substring(texts, term)
            places, texts = places[holds.to_numpy(zero_copy_only=False)], texts.filter(holds)
        merit = np.zeros(len(places))
        for term in terms:
            merit += pc.match_substring(texts, f" {term} ").to_numpy(zero_copy_only=False)
        records, dataset = self._order[places], self._dataset
        for key in (text, *(dataset.key_in(table, text) for table in dataset.tables)):
            merit[records == dataset.record_of(key)] = np.inf
        return records[np.argsort(-merit, kind="stable")]
