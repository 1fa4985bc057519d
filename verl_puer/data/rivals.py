"""A pair's rivals are the other pairs of its left record and of its right record."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Link
from verl_puer.data.pairs import SIDES, Floats, Pairs, Rows

NO_RIVAL = -99.0
# With two matches a record, half of the known pairs would rank first. With one, only the ranking's errors lower that.
UNIQUE_SHARE = 0.65
# Those errors lower both sides alike, so a side that falls this far behind the other has second matches.
UNIQUE_RATIO = 0.75


class BestPartners:
    """The two best scores of each record on one side."""

    def __init__(self, owners: Rows, partners: Rows, scores: Floats) -> None:
        # The last place stands for every record that has no pair.
        self.best, self.second = np.full((2, owners.max(initial=0) + 2), NO_RIVAL)
        np.maximum.at(self.best, owners, scores)
        leaders = np.flatnonzero(scores == self.best[owners])
        leaders, others = leaders[~pd.Index(owners[leaders]).duplicated()], scores.astype(float)
        others[leaders] = NO_RIVAL
        np.maximum.at(self.second, owners, others)
        self.best_partner = np.full(len(self.best), -1)
        self.best_partner[owners[leaders]] = partners[leaders]

    def apart_from(self, owners: Rows, partners: Rows) -> Floats:
        """Return each owner's best score with any record but that partner."""
        owners = np.minimum(owners, len(self.best) - 1)
        return np.where(self.best_partner[owners] == partners, self.second[owners], self.best[owners])


class Rivals:
    """Finds any pair's best rivals among a link's scored `pairs`."""

    def __init__(self, link: Link, pairs: Pairs, scores: Floats) -> None:
        left, right = link.directed(Pairs(*pairs.ends)).ends
        scores = np.resize(scores, len(left))
        self.left = BestPartners(left, right, scores)
        # Within one table, the two sides are the same records.
        self.right = self.left if link.within_one_table else BestPartners(right, left, scores)

    def of(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Return the best rival's score on each side."""
        return self.left.apart_from(pairs.left, pairs.right), self.right.apart_from(pairs.right, pairs.left)


@dataclass(frozen=True)
class Cardinality:
    """On each side, the share of known matches that outscore all their rivals. A tie counts as half."""

    left: float
    right: float

    @classmethod
    def estimate(cls, link: Link, pairs: Pairs, scores: Floats, known: Pairs) -> Self:
        matches = link.directed(known)
        own = link.oriented(matches).look_up(pairs, scores)
        left, right = (np.nansum(np.heaviside(own - rival, 0.5)) for rival in Rivals(link, pairs, scores).of(matches))
        return cls(float(left) / len(matches), float(right) / len(matches))

    @classmethod
    def named(cls, name: str) -> Self:
        """The reverse of `name`."""
        right, left = (float(part == "one") for part in name.split("-to-"))
        return cls(left, right)

    def share(self, side: int) -> float:
        return (self.left, self.right)[side]

    @property
    def unique_sides(self) -> list[int]:
        """The sides whose records mostly have one match at most."""
        needed = max(UNIQUE_SHARE, UNIQUE_RATIO * max(self.left, self.right))
        return [side for side in SIDES if self.share(side) >= needed]

    @property
    def name(self) -> str:
        """As in `one-to-many`: one left record may have many right records."""
        return "-to-".join("one" if side in self.unique_sides else "many" for side in reversed(SIDES))
