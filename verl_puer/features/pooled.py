"""Comparisons that mean the same in any tables, since fields are pooled by kind. The pretrained Matcher reads them."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from verl_puer.data.formats import DATES, NUMBERS
from verl_puer.data.pairs import Floats
from verl_puer.features.cache import Features
from verl_puer.features.store import FeatureStore, TableFeatures

KINDS = "name", "category", "date", "code", "amount", "text"
SAMPLE_CELLS = 2000
# A category has fewer different values than this, a name fewer words, and a code a greater share of digits.
MAX_CATEGORIES, MAX_NAME_WORDS, MIN_CODE_DIGITS = 12, 3.5, 0.3
# Below this likeness, two values are plainly different, and no slip of the hand.
DIFFERENT = 0.6
_YEAR = re.compile(r"\W*(1[5-9]|20)\d\d[a-z]?\W*")


@dataclass(frozen=True)
class Field:
    name: str  # as the comparisons have it
    kind: str
    weight: float  # how surprising it is, in nats, that two rows share a value


@dataclass(frozen=True)
class Profile:
    """What a link's fields are like. A model keeps its own, so that new rows are read as the run's were."""

    fields: list[Field]
    records: int

    @classmethod
    def of(cls, store: FeatureStore) -> Self:
        link = store.link
        fields = [Field(f"{left!r}={right!r}", *_kind_and_weight(store.left, left)) for left, right in link.alignment]
        return cls(fields, max(map(len, link.tables)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / "profile.json").read_text())
        return cls([Field(**field) for field in saved["fields"]], saved["records"])

    def save(self, folder: Path) -> None:
        (folder / "profile.json").write_text(json.dumps(asdict(self)))

    @property
    def is_line(self) -> bool:
        return [field.kind for field in self.fields] == ["text"]

    def pool(self, compared: Features) -> Features:
        """Return the comparisons of whole records, and those of the fields by kind."""
        column = dict(zip(compared.names, compared.values.T, strict=True))
        missing, chance = np.full(len(compared.values), np.nan), np.log(self.records)

        def of_fields(name: str) -> Floats:
            return np.array([column.get(f"{field.name}: {name}", missing) for field in self.fields]).reshape(
                -1, len(missing)
            )

        spelling, rarity = of_fields("edit similarity"), of_fields("value rarity")
        # Sources file things differently and shorten them, so a value that is found elsewhere is no contradiction.
        found = np.fmax(of_fields("left found"), of_fields("right found"))
        nearness = np.where(np.isnan(of_fields("difference")), found, 1 - of_fields("difference"))
        likeness, weights = np.fmax(spelling, found), np.array([field.weight for field in self.fields])[:, None]
        is_filled, differs = ~np.isnan(spelling), likeness < DIFFERENT
        agreement = np.nan_to_num(
            np.where(of_fields("equal") == 1, rarity, weights * np.clip(2 * likeness - 1, 0, 1) ** 2)
        )

        pooled = {name: values for name, values in column.items() if name.startswith(("record:", "main:"))}
        pooled |= {name: column.get(name, missing) for name in ORDER}
        compared_weight = (weights * is_filled).sum(axis=0)
        pooled |= {
            "record: shared rarity": np.expm1(column["record: shared rarity"]) - chance,
            "fields: agreement": agreement.sum(axis=0) - chance,
            "fields: agreement beside the best": agreement.sum(axis=0) - agreement.max(axis=0, initial=0),
            "fields: agreeing": (likeness > 0.8).sum(axis=0),
            "fields: differing": differs.sum(axis=0),
            "fields: differing weight": (weights * differs).sum(axis=0),
            "fields: differing share": (weights * differs).sum(axis=0) / np.maximum(compared_weight, 1e-6),
            "fields: likeness": np.nansum(weights * likeness, axis=0) / np.maximum(compared_weight, 1e-6),
        }
        by_kind = {"spelling": spelling, "nearness": nearness, "slips": -of_fields("edits")}
        for kind in KINDS:
            own = np.array([field.kind == kind for field in self.fields], bool)
            for name, values in by_kind.items():
                pooled[f"{kind}: least {name}"] = np.fmin.reduce([missing, *values[own]])
            pooled[f"{kind}: least equal"] = np.fmin.reduce([missing, *of_fields("equal")[own]])
            pooled[f"{kind}: most spelling"] = np.fmax.reduce([missing, *spelling[own]])
            pooled[f"{kind}: agreement"] = np.where(is_filled[own].any(axis=0), agreement[own].sum(axis=0), np.nan)
        return Features.of(pooled)


ORDER = [
    f"order: {name}"
    for name in (
        *(
            f"{place} {kind} {what}"
            for place in ("early", "head")
            for kind in ("grams", "words")
            for what in ("cosine", "less covered", "more covered")
        ),
        "tail words cosine",
        *(f"neighbours {what}" for what in ("conflict", "agree", "conflict share", "cosine")),
    )
]


def _kind_and_weight(table: TableFeatures, name: str) -> tuple[str, float]:
    cells = list(filter(None, table.text(name, slice(SAMPLE_CELLS)))) or [""]
    counts, format_ = np.array(list(Counter(cells).values())), table.table.formats[name]
    weight = -np.log(((counts * (counts - 1)).sum() + 1) / (len(cells) * (len(cells) - 1) + 1))
    lengths, text = Counter(map(len, cells)), "".join(cells)
    if format_ in DATES or sum(bool(_YEAR.fullmatch(cell)) for cell in cells) > len(cells) / 2:
        kind = "date"
    elif weight < np.log(MAX_CATEGORIES):
        kind = "category"
    elif format_ in NUMBERS:
        # Phone numbers and postcodes are of one length, and amounts are not.
        kind = "code" if max(lengths.values()) > 0.8 * len(cells) and "." not in text else "amount"
    elif text.count(" ") / len(cells) + 1 > MAX_NAME_WORDS:
        kind = "text"
    else:
        kind = (
            "code"
            if sum(map(str.isdigit, text)) > MIN_CODE_DIGITS * len(text) or text.count("@") > len(cells) / 2
            else "name"
        )
    return kind, float(weight)
