"""Attributes of which a thing has one value, such as a size or a generation. Two different values contradict."""

import re
from collections.abc import Iterator
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from verl_puer.data.formats import TEXT
from verl_puer.data.pairs import Floats, Pairs
from verl_puer.features.store import FeatureStore, TableFeatures
from verl_puer.features.units import DIMENSIONS, quantities

# Spellings of one value are joined by a slash.
CHOICES = {
    "generation": "jr/junior/jnr sr/senior/snr ii/2nd iii/3rd iv/4th",
    "wearer": "men/mens/male/gents women/womens/female/ladies kids/boys/girls/youth/toddler",
    "colour": "black white red blue green yellow orange purple pink brown grey/gray silver gold",
    "size": "xs small medium large xl xxl",
    "direction": "north south east west",
}
_CHOSEN = {
    spelling: (attribute, value)
    for attribute, values in CHOICES.items()
    for value in values.split()
    for spelling in value.split("/")
}
ATTRIBUTES = [*CHOICES, "sign", *DIMENSIONS]
GROUPS = {"generation": ["generation", "sign"], "variant": list(CHOICES)[1:], "quantity": list(DIMENSIONS)}

_WORD = re.compile(r"[a-z0-9]+")
_SIGNED = re.compile(r"([-+])(?<![\w)][-+])(\d{1,2}(?:\.\d+)?)(?![\d-]| \d)")


def attribute_features(store: FeatureStore, pairs: Pairs) -> Iterator[tuple[str, Floats]]:
    """Yield, for each group of attributes, how many agree and how many contradict."""
    left, right = (_values(table)[rows] for table, rows in zip(store.sides, pairs.ends, strict=True))
    agree = (left & right) != 0
    conflict = (left != 0) & (right != 0) & ~agree
    for group, names in GROUPS.items():
        columns = list(map(ATTRIBUTES.index, names))
        yield f"{group} agrees", agree[:, columns].sum(axis=1)
        yield f"{group} conflicts", conflict[:, columns].sum(axis=1)


def _values(table: TableFeatures) -> NDArray[np.uint32]:
    """Return a set of bits for each row and attribute, with one for each value that the row names."""

    def find() -> NDArray[np.uint32]:
        bits = np.zeros((len(table.table), len(ATTRIBUTES)), np.uint32)
        worded = tuple(name for name in table.all_columns if table.table.formats[name] == TEXT)
        for row, line in enumerate(table.lines(worded)):
            named = [_CHOSEN[word] for word in _CHOSEN.keys() & _WORD.findall(line)]
            for attribute, value in (*named, *quantities(line), *(("sign", sign) for sign, _ in _SIGNED.findall(line))):
                bits[row, ATTRIBUTES.index(attribute)] |= 1 << crc32(value.encode()) % 31
        return bits

    return table.cache.get_or_compute("attributes", find)
