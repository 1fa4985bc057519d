"""Accuracy with recorded grades: a large model's, and those of judges that must do no harm."""

import numpy as np
import pytest

import verl_puer
from tests.conftest import read
from tests.judge.simulated import JUDGES, write_grades
from verl_puer.readers.load import read_gold
from verl_puer.report.listing import with_ids

pytestmark = pytest.mark.slow


def matcher(folder, out):
    def run(*settings):
        tables = folder / "tableA.csv", folder / "tableB.csv"
        return verl_puer.match(*tables, known=folder / "known-0.csv", out=out, overrides=settings)

    return run


@pytest.fixture(scope="module")
def amazon(data, tmp_path_factory):
    run = matcher(data / "amazon-google", tmp_path_factory.mktemp("amazon"))
    base = run()
    return (
        run,
        base,
        base.result.scores.isin(read_gold(data / "amazon-google/matches.csv", base.inputs, base.config.tables)),
    )


@pytest.mark.parametrize("name", [name for name in JUDGES if name != "right"])
def test_a_judge_that_adds_nothing_is_stopped_early_and_changes_nothing(amazon, tmp_path, name):
    run, base, truth = amazon
    judged = run(f"judge.grades={write_grades(name, base, truth, tmp_path / 'grades.csv')}")
    assert judged.matches.equals(base.matches) and 0 < judged.summary["judge"]["pairs_asked"] <= 460
    assert judged.summary["estimates"] == base.summary["estimates"]


def test_a_large_models_grades_pass_the_papers_figure_and_missing_pairs_cost_no_budget(amazon, data):
    folder, (run, base, _) = data / "amazon-google", amazon
    grades = f"judge.grades={folder / 'model-labelled.csv'}"
    assert run(grades).evaluate(pairs=folder / "test.csv").f1 > 0.80
    few = run(grades, "judge.max_pairs=300")
    assert few.summary["judge"]["pairs_graded"] == 300 and few.summary["judge"]["changed_by_learning"] > 0
    assert few.evaluate(gold=folder / "matches.csv").f1 > base.evaluate(gold=folder / "matches.csv").f1 + 0.01


def test_score_mends_a_first_pass_that_is_wrong_while_sure(data, tmp_path):
    folder = data / "wdc-shoes"
    test = read(folder / "test.csv")
    found = matcher(folder, tmp_path)(f"judge.grades={folder / 'model-labelled.csv'}").score(test)["match"] == 1
    truth = test["label"] == "1"
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.97


@pytest.mark.full
def test_one_table_needs_no_known_pair_and_a_rule_costs_no_budget(data, tmp_path):
    folder, rule = data / "entities/fake-1000", "rules.never=l.city <> r.city and l.dob <> r.dob"
    base = verl_puer.dedupe(folder / "table.csv", out=tmp_path / "run")
    entity = read(folder / "entities.csv").set_index("id")["entity"][base.link.left.ids].to_numpy()
    truth = entity[base.result.scores.left] == entity[base.result.scores.right]
    grades = f"judge.grades={write_grades('right', base, truth, tmp_path / 'grades.csv')}"
    judged = verl_puer.dedupe(folder / "table.csv", out=tmp_path / "run", overrides=[grades])
    assert judged.evaluate(entities=folder / "entities.csv").f1 > base.evaluate(entities=folder / "entities.csv").f1

    ruled = verl_puer.dedupe(folder / "table.csv", out=tmp_path / "run", overrides=[grades, rule])
    forbids = ruled.inputs.task.rules.forbids
    assert (
        forbids(judged.context.graded).any() and len(ruled.context.graded) and not forbids(ruled.context.graded).any()
    )

    few = verl_puer.dedupe(folder / "table.csv", out=tmp_path / "run", overrides=[grades, "judge.max_pairs=300"])
    unread = few.result.scores[(abs(few.result.scores.probability - 0.5) < 0.4) & np.isnan(few.result.scores.grade)]
    scored = few.score(with_ids(few.link, unread))
    assert len(scored) > 20 and scored["match"].tolist() == truth[base.result.scores.isin(unread)].tolist()


def test_a_judge_that_is_right_may_overrule_many_sure_pairs(amazon, tmp_path, data):
    run, base, truth = amazon
    judged = run(f"judge.grades={write_grades('right', base, truth, tmp_path / 'grades.csv')}")
    assert judged.evaluate(gold=data / "amazon-google/matches.csv").f1 > 0.88
