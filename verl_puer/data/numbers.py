"""Numbers, however they are spelled: `1299.5`, `$1,299.50` and `1.299,50 €` are one value."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

MAX_LENGTH = 80
_CURRENCY = "USD|EUR|GBP|CHF|CAD|AUD|JPY|CNY|INR|SEK|NOK|DKK|PLN"
_DECORATION = re.compile(f"[$€£¥₹\\s\u00a0\u202f'\u2019]|^(?:{_CURRENCY})|(?:{_CURRENCY})$", re.IGNORECASE)


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]{{1,30}}|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}}){{1,9}}"
    # An exponent needs its sign, since 12E5 is more likely a code.
    return re.compile(rf"-?(?:{whole})(?:[{point}][0-9]+)?(?:[eE][-+][0-9]{{1,2}})?")


_WITH_POINT, _WITH_COMMA = _pattern(point=".", group=","), _pattern(point=",", group=".")


def plain_number(number: str) -> str:
    """Drop the zeros that do not change a decimal number."""
    whole, _, fraction = number.partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")


def read_number(cell: str) -> tuple[str | None, str | None]:
    """Return a cell's value in one spelling: read with a decimal point, and read with a decimal comma."""
    if len(cell) > MAX_LENGTH:
        return None, None
    if cell.isascii() and cell.isdigit() and len(cell) <= 30:
        return (plain_number(cell),) * 2
    bare = _DECORATION.sub("", unicodedata.normalize("NFKC", cell))
    return (
        _value(bare.replace(",", "")) if _WITH_POINT.fullmatch(bare) else None,
        _value(bare.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(bare) else None,
    )


def _value(number: str) -> str:
    digits = number.removeprefix("-")
    return "-" * (digits != number) + plain_number(f"{Decimal(digits):f}" if "e" in digits.lower() else digits)


def relative_difference(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.abs(left - right) / np.maximum(np.maximum(np.abs(left), np.abs(right)), 1e-12)
