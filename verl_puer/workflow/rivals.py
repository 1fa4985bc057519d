"""A pair's rivals are the other pairs of its left record and of its right record."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from verl_puer.roles import Floats
from verl_puer.tables.graph import SIDES, among, keys

NO_RIVAL = -99.0
# With two matches a record, half of the known pairs would rank first. With one, only the ranking's errors lower that.
UNIQUE_SHARE = 0.65


def best_rival(pairs: pd.DataFrame, field: pd.DataFrame, side: str) -> Floats:
    """Return the best `score` that each pair's record on `side` has in `field`, leaving out the pair itself."""
    ranked = field[[*SIDES, "score"]].sort_values("score", ascending=False, kind="stable")
    place = ranked.groupby(side).cumcount()
    first, second = (ranked[place == at].set_index(side, drop=False).reindex(pairs[side]) for at in (0, 1))
    is_first = keys(first.fillna(-1)) == keys(pairs)
    return np.nan_to_num(np.where(is_first, second["score"], first["score"]), nan=NO_RIVAL)


def with_rivals(pairs: pd.DataFrame, field: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `left_rival` and `right_rival`."""
    return pairs.assign(**{f"{side}_rival": best_rival(pairs, field, side) for side in SIDES})


@dataclass(frozen=True)
class Cardinality:
    """On each side, the share of known matches that outscore all their rivals."""

    left: float
    right: float

    @classmethod
    def estimate(cls, scored: pd.DataFrame, known: pd.DataFrame) -> Self:
        matches = scored[among(scored, known)]
        left, right = (float((matches["score"] >= best_rival(matches, scored, side)).mean()) for side in SIDES)
        return cls(left, right)

    def share(self, side: str) -> float:
        return self.left if side == "left" else self.right

    @property
    def unique_sides(self) -> list[str]:
        """The sides whose records mostly have one match at most."""
        return [side for side in SIDES if self.share(side) >= UNIQUE_SHARE]

    @property
    def name(self) -> str:
        """As in `one-to-many`: one left record may have many right records."""
        return "-to-".join("one" if side in self.unique_sides else "many" for side in reversed(SIDES))
