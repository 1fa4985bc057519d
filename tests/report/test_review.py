"""A review's answers, and what a refit makes of them."""

import shutil

import numpy as np
import pandas as pd
import pytest

import verl_puer
from tests.conftest import EXAMPLE, match, pairs, read
from verl_puer.errors import InputError
from verl_puer.store.answers import read_answers


@pytest.mark.slow
def test_answers_are_obeyed_by_every_later_fit_and_the_earlier_result_is_kept(run_copy, example_run):
    sure, (left_id, _) = tuple(run_copy.matches.iloc[50, :2]), run_copy.matches.iloc[51, :2]
    absurd = left_id, read(run_copy.folder / "unmatched_right.csv")["sku"][0]
    for pair, answer in (sure, "yes"), (absurd, "yes"), (sure, "no"):
        run_copy.answer(*pair, answer)
    log = (run_copy.folder / "answers.jsonl").read_bytes()
    refitted = run_copy.refit()
    assert sure not in pairs(refitted.matches) and absurd in pairs(refitted.matches)
    assert len(pairs(refitted.matches) ^ pairs(example_run.matches)) < 15
    assert refitted.score(pd.DataFrame([sure, absurd]))["probability"].tolist() == [0, 1]
    assert refitted.predict(EXAMPLE.left).equals(refitted.matches)
    for name in ("matches.csv", "report.html", "summary.json"):
        assert (run_copy.folder / "earlier/1" / name).read_bytes() == (example_run.folder / name).read_bytes()
    assert verl_puer.load(run_copy.folder / "earlier/1").matches.equals(example_run.matches)
    assert match(run_copy.folder).matches.equals(refitted.matches) and not (run_copy.folder / "earlier/2").exists()
    assert (run_copy.folder / "answers.jsonl").read_bytes() == log and log.count(b"\n") == 3
    edited = read(EXAMPLE.left).assign(title=lambda rows: rows["title"] + " new")
    assert len(pairs(refitted.predict(edited)) & pairs(refitted.matches)) > 0.9 * len(refitted.matches)

    known = read(EXAMPLE.known)
    with pytest.raises(InputError, match="disagree on"):
        match(run_copy.folder, known=pd.concat([known, pd.DataFrame([sure], columns=known.columns)]))


@pytest.mark.slow
def test_a_refit_on_few_answers_reuses_the_rounds_and_equals_a_fresh_run_with_them(run_copy, example_run, tmp_path):
    def trained(run):
        return [stage["folder"] for stage in run.summary["stages"] if stage["name"].startswith(("round", "final"))]

    known, gold = read(EXAMPLE.known), pairs(read(EXAMPLE.gold))
    *few, last = (tuple(row[:2]) for row in run_copy.questions(len(known) + 1).to_numpy())
    for pair in few:
        run_copy.answer(*pair, "yes" if pair in gold else "no")
    refitted = run_copy.refit()
    assert trained(refitted) == trained(example_run)
    assert not np.array_equal(refitted.result.scores.probability, example_run.result.scores.probability)

    (fresh := tmp_path / "fresh").mkdir()
    shutil.copytree(refitted.folder, fresh, ignore=shutil.ignore_patterns("stages", "earlier"), dirs_exist_ok=True)
    assert match(fresh).matches.equals(refitted.matches)

    refitted.answer(*few[0], "no" if few[0] in gold else "yes")
    changed = refitted.refit()
    assert pairs(changed.matches) & {few[0]} == {few[0]} - gold and trained(changed) == trained(example_run)
    changed.answer(*last, "no")
    assert not set(trained(changed.refit())) & set(trained(example_run))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["obey_answers", "refit", "rule"])
def test_a_pair_that_was_no_candidate_matches_everywhere_once_the_user_says_so(run_copy, example_run, way):
    link, scores = run_copy.link, run_copy.result.scores
    right = np.setdiff1d(np.arange(len(link.right)), scores.right[scores.left == 0])[0]
    unseen = link.left.ids[0], link.right.ids[right]
    if way == "rule":
        rule = "rules.always=l.id = '{0}' AND r.sku = replace(l.id, '{0}', '{1}')".format(*unseen)
        run = match(run_copy.folder, overrides=[rule])
    else:
        run_copy.answer(*unseen, "yes")
        run = getattr(run_copy, way)()
    assert pairs(run.matches) - pairs(example_run.matches) == {unseen} and run.explain(*unseen).match
    assert run.score(pd.DataFrame([unseen]))[["probability", "match"]].to_numpy().tolist() == [[1, 1]]


def test_questions_are_doubtful_and_never_repeat(run_copy):
    first = run_copy.questions(6)
    for (left_id, right_id, _), answer in zip(first.to_numpy(), ["yes", "no", "skip"] * 2, strict=True):
        run_copy.answer(left_id, right_id, answer)
    assert first["probability"].between(0.01, 0.99).all()
    assert not pairs(run_copy.questions(30)) & (pairs(first) | pairs(read(EXAMPLE.known)))
    with pytest.raises(InputError, match="one of the known pairs"):
        run_copy.answer(*read(EXAMPLE.known).iloc[0], "no")


def test_a_torn_line_or_a_row_that_became_another_loses_only_its_own_answer(run_copy):
    (first, second, third), log = run_copy.matches.iloc[60:63, :2].to_numpy(), run_copy.folder / "answers.jsonl"
    run_copy.answer(*first, "yes")
    log.write_text(log.read_text().replace(first[0], third[0]) + '{"left_id": "cut sh')
    run_copy.answer(*second, "no")
    assert read_answers(run_copy.folder, run_copy.inputs).labels.is_match.tolist() == [False]
