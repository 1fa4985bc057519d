"""How a result stands to the review's answers. `summary.json` holds it, under `review`."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from verl_puer.entities.answers import SKIP, Answers
from verl_puer.store.lines import digest


@dataclass(frozen=True)
class ReviewState:
    result: str  # the stage of the last fit or update, which later answers have only overruled
    learned: dict[str, str]  # the answers that the last fit trained on, by their ids
    obeyed: str  # a digest of the answers that the files obey

    @classmethod
    def of(cls, result: str, answers: Answers, learned: dict[str, str] | None = None) -> Self:
        """By default, the answers have all been `learned`."""
        return cls(result, said(answers) if learned is None else learned, _digest(answers))

    @classmethod
    def in_summary(cls, summary: dict[str, Any]) -> Self:
        """Formats 1 to 3 do not say, so their answers count as new."""
        return cls(
            **summary.get("review", {"result": summary["stages"][-1]["folder"], "learned": {}, "obeyed": digest([])})
        )

    def obeys(self, answers: Answers) -> bool:
        return self.obeyed == _digest(answers)

    def count_unlearned(self, answers: Answers) -> int:
        """Return how many answers were given, changed or undone since the last fit."""
        now = said(answers)
        return sum(now.get(id_) != self.learned.get(id_) for id_ in now.keys() | self.learned.keys())


def said(answers: Answers) -> dict[str, str]:
    return {own.id: own.answer for own in answers.standing if own.answer != SKIP}


def _digest(answers: Answers) -> str:
    return digest(
        [(own.id, own.answer, own.audited and asdict(own.audited)) for own in answers.standing if own.answer != SKIP]
    )
