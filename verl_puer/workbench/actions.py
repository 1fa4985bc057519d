"""What the workbench's page can ask for. Each request says what its tab was showing, so that none overwrites unseen."""

from typing import Literal

from pydantic import BaseModel

from verl_puer.errors import InputError
from verl_puer.workbench.session import ConflictError, Session
from verl_puer.workbench.views import cluster_version, members_of


class AnswerPair(BaseModel):
    left: str
    right: str
    answer: Literal["yes", "no", "skip"]
    was: str | None = None  # the answer that the tab showed
    audit: bool = False

    def perform(self, session: Session) -> None:
        run = session.snapshot.run
        ids = run.ids_of_pair(self.left, self.right)
        one, other = sorted(map(run.inputs.find, (self.left, self.right)))
        standing = run.saved_answers().by_pair.get((one, other))
        if standing != self.was and standing not in (self.answer, "skip"):
            now = f"answered {standing}" if standing else "undone"
            raise ConflictError(f"This pair was {now} in another tab, and that stands. To change it, answer again.")
        run.answer(*ids, self.answer, audit=self.audit)


class Regroup(BaseModel):
    """The `chosen` rows leave `cluster` for the cluster `into`, or for a new one. With none chosen, all of them go."""

    cluster: int
    version: str
    chosen: list[str] = []
    into: int | None = None
    into_version: str | None = None

    def perform(self, session: Session) -> None:
        snapshot = session.snapshot
        own = self._members(session, self.cluster, self.version)
        if self.into == self.cluster:
            raise InputError("That is this cluster. Choose another.")
        joined = [] if self.into is None else self._members(session, self.into, self.into_version)
        moving = self.chosen or own
        if not (leaving := set(moving)) <= set(own):
            raise InputError("Choose rows of this cluster.")
        snapshot.run.regroup([key for key in own if key not in leaving], [*joined, *moving])

    @staticmethod
    def _members(session: Session, cluster: int, version: str | None) -> list[str]:
        snapshot = session.snapshot
        members = members_of(snapshot, cluster)
        if version not in (None, cluster_version(members)) or snapshot.awaits_answer_on(members):
            raise ConflictError(
                f"Cluster {cluster} has been changed. Look at it again once the result is saved, and any refit is done."
            )
        return list(map(snapshot.run.inputs.dataset.key, members.tolist()))


class Undo(BaseModel):
    id: str

    def perform(self, session: Session) -> None:
        session.snapshot.run.undo(self.id)


class Refit(BaseModel):
    def perform(self, session: Session) -> None:
        session.work.refit_is_wanted = True


ACTIONS = {"answer": AnswerPair, "regroup": Regroup, "undo": Undo, "refit": Refit}
