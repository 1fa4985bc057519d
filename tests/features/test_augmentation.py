from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_puer.features.augmentation import augment, drop_words

records = st.dictionaries(st.sampled_from("abc"), st.text("xyz ", min_size=1).filter(str.strip), min_size=1)


@pytest.mark.parametrize("change", [augment, drop_words])
@given(records, st.integers(0, 99))
def test_a_changed_record_keeps_some_words_and_invents_none(change, record, seed):
    changed = change(record, np.random.default_rng(seed))
    assert any(changed.values()) and all(
        Counter(cell.split()) <= Counter(record[name].split()) for name, cell in changed.items()
    )


@pytest.mark.parametrize("change", [augment, drop_words])
def test_most_records_do_change(change):
    record, rng = {"title": "one two three four five six seven", "brand": "eight nine"}, np.random.default_rng(0)
    assert sum(change(record, rng) != record for _ in range(100)) > 50
