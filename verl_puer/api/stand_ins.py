"""What stands in a role that nobody plays, so that the workflow needs no switches."""

from pathlib import Path

from scipy.special import expit

from verl_puer.reward import Weights
from verl_puer.roles import Floats, Pairs
from verl_puer.tables import View


class _Untrained:
    @property
    def settings(self) -> object:
        return type(self).__name__

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        return out


class IdentityEnricher(_Untrained):
    """Leaves the records as they are."""

    def predict(self, model: Path, items: Pairs) -> list[View]:
        return [items.views[0]]


class NoMatcher(_Untrained):
    """Passes on the Blocker's similarity."""

    def predict(self, model: Path, items: Pairs) -> Floats:
        return items.frame["similarity"].clip(0.01, 0.99).to_numpy()


class NoSelector(_Untrained):
    """Passes on the Matcher's probability."""

    def predict(self, model: Path, items: Pairs) -> Floats:
        return expit(items.frame["score"].to_numpy())

    def weights(self, model: Path) -> Weights:
        return Weights()

    def outcome(self, model: Path) -> None:
        return None
