"""A cache of an engine's answers on disk, which survives a kill."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from verl_puer.llm.engines import Completion, Request


@dataclass(frozen=True)
class AnswerCache:
    """One model's answers. Each batch is a file that appears whole, so that writers need no lock."""

    folder: Path

    def keep(self, requests: Sequence[Request], completions: Sequence[Completion]) -> None:
        """Store a batch of answers."""
        batch = {key(request): vars(answer) for request, answer in zip(requests, completions, strict=True)}
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{uuid.uuid4().hex}.txt"
        draft.write_text(json.dumps(batch))
        draft.rename(draft.with_suffix(".json"))

    def load(self) -> dict[str, Completion]:
        """Return every stored answer, by the `key` of its request."""
        batches = (json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json")))
        return {name: Completion(**answer) for batch in batches for name, answer in batch.items()}


def key(request: Request) -> str:
    """Return a digest of everything that decides the answer to a request."""
    return hashlib.sha256(json.dumps(vars(request) | {"prompt": request.prompt.chat}).encode()).hexdigest()[:32]
