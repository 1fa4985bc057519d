"""Quantities in text, such as `1 TB` and `0.5 l`, compared by their values."""

import re
from collections.abc import Iterator
from itertools import pairwise

# Each unit's size, in the first unit of its dimension.
DIMENSIONS: dict[str, dict[str, float]] = {
    "storage": {"mb": 1, "gb": 1e3, "tb": 1e6},
    "mass": {"mg": 1, "g": 1e3, "kg": 1e6, "oz": 28_349.5, "lb": 453_592, "lbs": 453_592},
    "volume": {"ml": 1, "cl": 10, "l": 1e3},
    "length": {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "inch": 25.4, "ft": 304.8},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "power": {"w": 1, "kw": 1e3},
    "voltage": {"v": 1, "kv": 1e3},
    "charge": {"mah": 1, "ah": 1e3},
    "count": {"pack": 1, "pk": 1, "pcs": 1},
}
_UNITS = {unit: (dimension, size) for dimension, units in DIMENSIONS.items() for unit, size in units.items()}
_LADDERS = ("mb", "gb", "tb"), ("mg", "g", "kg"), ("ml", "l"), ("mhz", "ghz"), ("w", "kw"), ("mah", "ah")
_LARGER = {small: large for ladder in _LADDERS for small, large in pairwise(ladder)}
_SMALLER = {large: small for small, large in _LARGER.items()}
# What may not come before the first digit is tested after it, so that the search can skip to the digits.
_QUANTITY = re.compile(rf"(\d(?<![\w.,-]\d)\d{{0,6}}(?:\.\d{{1,3}}|,\d{{1,2}})?)[ -]?({'|'.join(_UNITS)})(?![\w-])")


def in_usual_units(text: str) -> str:
    """Rewrite round quantities in the unit that puts them between 1 and 1000.

    >>> in_usual_units("drive 1000 gb, bottle 0.5l, 750 ml")
    'drive 1 tb, bottle 500 ml, 750 ml'
    """

    def usual(found: re.Match[str]) -> str:
        value, unit = _value(found), found[2]
        if unit in _LARGER and value >= 1000 and (value % 50 == 0 or value % 1024 == 0):
            return f"{value / (1000 if value % 50 == 0 else 1024):g} {_LARGER[unit]}"
        return f"{value * 1000:g} {_SMALLER[unit]}" if unit in _SMALLER and 0 < value < 1 else found[0]

    return _QUANTITY.sub(usual, text)


def quantities(text: str) -> Iterator[tuple[str, str]]:
    """Yield each quantity's dimension and its value, to two digits."""
    for found in _QUANTITY.finditer(text):
        dimension, size = _UNITS[found[2]]
        yield dimension, f"{_value(found) * size:.1e}"


def _value(found: re.Match[str]) -> float:
    return float(found[1].replace(",", "."))
