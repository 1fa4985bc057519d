"""The data of each of the workbench's views."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.api.reviewing import AUDIT_SIZE
from verl_puer.data.pairs import Pairs, Rows
from verl_puer.entities.answers import GROUPS, SKIP, Answer
from verl_puer.errors import InputError
from verl_puer.report.catalogue import Catalogue, Json
from verl_puer.report.listing import listed_pairs
from verl_puer.report.overview import flagged_pairs, render_overview
from verl_puer.store.folder import ANSWERS, RESULT
from verl_puer.store.lines import digest
from verl_puer.store.review import ReviewState
from verl_puer.workbench.session import Session
from verl_puer.workbench.snapshot import Snapshot

Query = dict[str, str]

PAGE_SIZE, BATCH, NEIGHBOURS = 25, 10, 4
# How many of its rows a cluster shows: among others, and on its own page.
FEW_MEMBERS, MAX_MEMBERS = 12, 500


def status(session: Session, query: Query) -> Json:
    session.notice_other_commands()
    # Read before the snapshot, so that "done" never comes with the result from before.
    work, is_busy = session.work, session.work.is_busy
    run = (snapshot := session.snapshot).run
    answers = run.saved_answers()
    return {
        "version": snapshot.version,
        "tables": snapshot.tables,
        "busy": is_busy,
        "refit": work.stage or ((0, 1, "waiting") if work.refit_is_wanted else None),
        "error": work.error,
        "answered": sum(own.answer != SKIP for own in answers.standing),
        "unlearned": ReviewState.in_summary(run.summary).count_unlearned(answers),
        "matches": run.summary["counts"]["matches"],
    }


def overview(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    summary, unlearned = snapshot.summary, status(session, query)["unlearned"]
    return {
        "html": render_overview(summary, snapshot.catalogue, unlearned),
        "flagged": _with_records(snapshot, flagged_pairs(summary, snapshot.catalogue)),
    }


def files(session: Session, query: Query) -> Json:
    return {"files": [{"name": file.name, "size": file.stat().st_size} for file in downloads(session)]}


def search(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    return _page(snapshot.index.find(query.get("q", "")), query, snapshot.catalogue.records)


def clusters(session: Session, query: Query) -> Json:
    catalogue = session.snapshot.catalogue
    return _page(catalogue.doubt.index.to_numpy(), query, lambda ids: _clusters(catalogue, ids))


def matches(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    return _page(snapshot.catalogue.matches, query, lambda pairs: _pairs(snapshot, pairs))


def unmatched(session: Session, query: Query) -> Json:
    catalogue = session.snapshot.catalogue

    def described(records: Rows) -> list[Json]:
        both = zip(catalogue.records(records), catalogue.nearest_outside[records].tolist(), strict=True)
        return [record | {"nearest": nearest} for record, nearest in both]

    return _page(catalogue.unmatched, query, described)


def cluster(session: Session, query: Query) -> Json:
    """A cluster is named by its `id`, or by a `record` of it."""
    snapshot = session.snapshot
    catalogue = snapshot.catalogue
    if "record" in query:
        id_ = int(catalogue.ids[snapshot.run.inputs.find(query["record"])])
    else:
        id_ = _whole(query.get("id"))
    members_of(snapshot, id_)
    [own], near = _clusters(catalogue, np.array([id_]), MAX_MEMBERS), catalogue.neighbours(id_).head(NEIGHBOURS)
    others = zip(_clusters(catalogue, near.index.to_numpy()), near.tolist(), strict=True)
    return own | {"neighbours": [other | {"probability": probability} for other, probability in others]}


def record(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    why, inputs = snapshot.run.explain(query.get("id", "")), snapshot.run.inputs
    own = inputs.find(why.id)

    def explained(others: pd.DataFrame) -> list[Json]:
        pairs = _pairs(
            snapshot, inputs.dataset.pairs_of(inputs.task.link, [(own, inputs.find(id_)) for id_ in others["id"]])
        )
        return [pair | {"reasons": reasons} for pair, reasons in zip(pairs, others["reasons"], strict=True)]

    return {
        "record": snapshot.catalogue.records([own])[0],
        "cluster": _clusters(snapshot.catalogue, np.array([why.cluster_id]), first=own)[0],
        "matches": explained(why.matches),
        "candidates": explained(why.candidates),
    }


def pair(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    run, named = snapshot.run, (query.get("left", ""), query.get("right", ""))
    ids = run.ids_of_pair(*named)
    if "why" not in query:
        records = run.inputs.find(named[0]), run.inputs.find(named[1])
        return _pairs(snapshot, run.inputs.dataset.pairs_of(run.link, [records]))[0]
    why = run.explain(*ids)
    weighed = why.fields[why.fields["contribution"].notna()]
    return {"reasons": why.reasons, "fields": list(zip(weighed["right_column"], weighed["contribution"], strict=True))}


def queue(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    if snapshot.questions is None or not len(pairs := _unanswered(snapshot, snapshot.questions)):
        pairs = _unanswered(snapshot, snapshot.choose_questions())
    return {"pairs": _pairs(snapshot, pairs[:BATCH])}


def audit(session: Session, query: Query) -> Json:
    """An audit goes on in rounds. `size` is where this one ends."""
    snapshot = session.snapshot
    run, result = snapshot.run, ReviewState.in_summary(snapshot.run.summary).result
    done = sum(
        bool(own.audited and own.audited.result == result and own.answer != SKIP)
        for own in run.saved_answers().standing
    )
    size = max(_whole(query.get("size")), AUDIT_SIZE)
    pairs = _unanswered(snapshot, run.audit(size - done))[:BATCH] if done < size else Pairs.empty()
    return {"pairs": _pairs(snapshot, pairs), "done": done, "size": size, "round": AUDIT_SIZE}


def answers(session: Session, query: Query) -> Json:
    snapshot = session.snapshot
    inputs, catalogue = snapshot.run.inputs, snapshot.catalogue

    def described(own: list[Answer]) -> list[Json]:
        of_pairs = [(min(one.records), max(one.records)) for one in own if one.answer != GROUPS]
        pairs = iter(_pairs(snapshot, inputs.dataset.pairs_of(inputs.task.link, of_pairs)))
        return [
            {"id": one.id, "answer": one.answer, "time": one.time, "audit": bool(one.audited)}
            | ({"pair": next(pairs)} if one.answer != GROUPS else {"groups": list(map(group, one.groups))})
            for one in own
        ]

    def group(records: list[int]) -> Json:
        return {"size": len(records), "members": catalogue.records(records[:FEW_MEMBERS])}

    return _page(list(snapshot.run.saved_answers().standing)[::-1], query, described)


def refit(session: Session, query: Query) -> Json:
    """What the last refit changed. `list` says which kind of change to show."""
    if not (changes := session.work.comparison):
        return {"counts": None}
    lists: dict[str, tuple[Any, Callable[[Any], list[Json]]]] = {
        "added pairs": (changes.added_pairs, lambda pairs: _pairs(session.snapshot, pairs)),
        "removed pairs": (changes.removed_pairs, lambda pairs: _pairs(session.snapshot, pairs)),
        "added clusters": (changes.added_clusters, lambda ids: _clusters(changes.after, ids)),
        "removed clusters": (changes.removed_clusters, lambda ids: _clusters(changes.before, ids)),
    }
    counts = {name: len(items) for name, (items, _) in lists.items()}
    name = query["list"] if query.get("list") in lists else max(counts, key=lambda name: counts[name] > 0)
    return {"counts": counts, "list": name} | _page(lists[name][0], query, lists[name][1])


VIEWS = {
    view.__name__: view
    for view in (
        status,
        overview,
        files,
        search,
        clusters,
        matches,
        unmatched,
        cluster,
        record,
        pair,
        queue,
        audit,
        answers,
        refit,
    )
}


def downloads(session: Session) -> list[Path]:
    # A link in someone else's folder could lead to any file of this user's.
    named = (session.snapshot.run.folder / name for name in (*RESULT, ANSWERS))
    return [file for file in named if file.is_file() and not file.is_symlink()]


def members_of(snapshot: Snapshot, cluster: int) -> Rows:
    if not len(members := snapshot.catalogue.members(cluster)):
        raise InputError("There is no cluster with that number. It may have been merged into another.")
    return members


def cluster_version(members: Rows) -> str:
    return digest(members.tolist())


def _clusters(catalogue: Catalogue, ids: Rows, most: int = FEW_MEMBERS, first: int | None = None) -> list[Json]:
    """`first` is a record to show at the top."""
    members = [catalogue.members(id_) for id_ in ids.tolist()]
    shown = [sorted(own.tolist(), key=lambda record: record != first)[:most] for own in members]
    records = iter(catalogue.records([record for own in shown for record in own]))
    return [
        {
            "id": id_,
            "size": len(own),
            "version": cluster_version(own),
            "doubt": catalogue.doubt.get(id_),
            "golden": golden,
        }
        | {"members": [next(records) for _ in range(min(len(own), most))]}
        for id_, own, golden in zip(ids.tolist(), members, catalogue.golden_cells(ids), strict=True)
    ]


def _pairs(snapshot: Snapshot, pairs: Pairs) -> list[Json]:
    return _with_records(snapshot, snapshot.catalogue.pairs(pairs))


def _with_records(snapshot: Snapshot, pairs: list[Json]) -> list[Json]:
    """Put each pair's records in place of their numbers, and add its saved `answer`."""
    said = snapshot.run.saved_answers().by_pair
    lefts, rights = (snapshot.catalogue.records([pair[side] for pair in pairs]) for side in ("left", "right"))
    return [
        pair | {"left": left, "right": right, "answer": said.get((pair["left"], pair["right"]))}
        for pair, left, right in zip(pairs, lefts, rights, strict=True)
    ]


def _unanswered(snapshot: Snapshot, listed: pd.DataFrame) -> Pairs:
    answers, pairs = (
        snapshot.run.saved_answers(),
        listed_pairs(snapshot.run.link, listed.astype(str).to_dict("records")),
    )
    return pairs.without(Pairs.concat(answers.labels, answers.skipped))


def _page(items: Any, query: Query, describe: Callable[[Any], list[Json]]) -> Json:
    pages = -(-len(items) // PAGE_SIZE)
    page = max(min(_whole(query.get("page")), pages), 1)
    shown = items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    return {"items": describe(shown), "page": page, "pages": pages, "total": len(items)}


def _whole(text: str | None) -> int:
    """Return the number in an address, or 0."""
    return int(text) if text and text.isdecimal() and len(text) < 16 else 0
