"""What the review page reads and changes."""

import os
from dataclasses import dataclass
from typing import Any

from verl_puer.api.run import Run
from verl_puer.report.records import cards, layout
from verl_puer.report.server import ReviewServer
from verl_puer.store.answers import read_answers

# Each batch of questions is chosen in the light of the answers before it.
BATCH = 20


@dataclass
class Review:
    run: Run

    def state(self) -> dict[str, Any]:
        run, answers = self.run, read_answers(self.run.folder, self.run.inputs).labels
        labels = run.inputs.task.labels
        # The probability is left out, since it would sway the answer.
        asked = run.questions(BATCH).drop(columns="probability").astype(str)
        return {
            "fields": layout(run.link),
            "pairs": cards(run.link, asked.to_dict("records")),
            "answered": len(answers),
            "unused": int((answers.look_up(labels, labels.is_match) != answers.is_match).sum()),
            "matches": run.summary["counts"]["matches"],
        }

    def answer(self, left_id: str, right_id: str, answer: str) -> None:
        self.run.answer(left_id, right_id, answer)

    def refit(self) -> None:
        # Another command may have written a newer result in the folder.
        self.run = Run.load(self.run.folder, trust=self.run.trusted).refit(progress=True)


def review_server(folder: str | os.PathLike[str], port: int = 0, *, trust: bool = False) -> ReviewServer:
    """Return a server of the review page, listening on loopback. Port 0 takes any free one."""
    return ReviewServer(Review(Run.load(folder, trust=trust)), port)
