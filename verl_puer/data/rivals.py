"""A pair's rivals are the other pairs of its left record and of its right record."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verl_puer.data.pairs import SIDES, among

NO_RIVAL = -99.0
# With two matches a record, half of the known pairs would rank first. With one, only the ranking's errors lower that.
UNIQUE_SHARE = 0.65
# Those errors lower both sides alike, so a side that falls this far behind the other has second matches.
UNIQUE_RATIO = 0.75


def best_rival(pairs: pd.DataFrame, field: pd.DataFrame, side: str) -> NDArray[np.float64]:
    """Return the best `score` that each pair's record on `side` has in `field`, leaving out the pair itself."""
    owners, scores, asked = field[side].to_numpy(), field["score"].to_numpy(), pairs[side].to_numpy()
    best = best_scores(field, side, 1 + max(owners.max(initial=0), asked.max(initial=0)))
    second = np.full(len(best), NO_RIVAL)
    leaders = np.flatnonzero(scores == best[owners])
    leaders = leaders[np.unique(owners[leaders], return_index=True)[1]]
    np.maximum.at(second, np.delete(owners, leaders), np.delete(scores, leaders))
    other, partner = SIDES[side == "left"], np.full(len(best), -1)
    partner[owners[leaders]] = field[other].to_numpy()[leaders]
    return np.where(partner[asked] == pairs[other].to_numpy(), second[asked], best[asked])


def best_scores(field: pd.DataFrame, side: str, rows: int) -> NDArray[np.float64]:
    """Return the best `score` of each of a table's rows."""
    best = np.full(rows, NO_RIVAL)
    np.maximum.at(best, field[side].to_numpy(), field["score"].to_numpy())
    return best


def with_rivals(pairs: pd.DataFrame, field: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `left_rival` and `right_rival`."""
    return pairs.assign(**{f"{side}_rival": best_rival(pairs, field, side) for side in SIDES})


@dataclass(frozen=True)
class Cardinality:
    """On each side, the share of known matches that outscore all their rivals. A tie counts as half."""

    left: float
    right: float

    @classmethod
    def estimate(cls, scored: pd.DataFrame, known: pd.DataFrame) -> Self:
        matches = scored[among(scored, known)]
        leads = [matches["score"].to_numpy() - best_rival(matches, scored, side) for side in SIDES]
        left, right = (float(np.heaviside(lead, 0.5).sum()) / len(known) for lead in leads)
        return cls(left, right)

    @classmethod
    def named(cls, name: str) -> Self:
        """The reverse of `name`."""
        right, left = (float(part == "one") for part in name.split("-to-"))
        return cls(left, right)

    def share(self, side: str) -> float:
        return self.left if side == "left" else self.right

    @property
    def unique_sides(self) -> list[str]:
        """The sides whose records mostly have one match at most."""
        needed = max(UNIQUE_SHARE, UNIQUE_RATIO * max(self.left, self.right))
        return [side for side in SIDES if self.share(side) >= needed]

    @property
    def name(self) -> str:
        """As in `one-to-many`: one left record may have many right records."""
        return "-to-".join("one" if side in self.unique_sides else "many" for side in reversed(SIDES))
