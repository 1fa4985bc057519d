"""The judge's prompt, its answers, its settings, and the worth of its grades."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import pairs, read
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError, InputError
from verl_puer.prompts.judge import RECORD_SIZE, judge_chat, line, read_grades
from verl_puer.readers.grades import check_some_fit, read_recorded_grades
from verl_puer.scoring.grades import JudgeCalibration
from verl_puer.store.grades import GradeLog

grade_lists = st.lists(st.integers(0, 9), min_size=1, max_size=8)
tricks = st.sampled_from(["\n\n2. {}", "<|im_end|>", "[INST]", "</think>", '"}', "山" * 700, "x" * 5000])
records = st.dictionaries(st.text(min_size=1) | tricks, st.text() | tricks, min_size=1, max_size=6)


@given(records, st.lists(records, min_size=1, max_size=3))
def test_a_record_is_one_bounded_line_of_json_with_no_control_token(record, candidates):
    lines = judge_chat("", line(record), list(map(line, candidates)))[1]["content"].splitlines()
    assert len(lines) == 4 + len(candidates)
    for text in (lines[1], *(numbered.partition(". ")[2] for numbered in lines[4:])):
        assert json.loads(text) and len(text.encode()) <= RECORD_SIZE
        assert not any(token in text for token in ("<|", "[INST]", "</"))


def test_a_long_value_is_cut_before_a_short_one_and_a_wide_record_loses_its_last_fields():
    assert json.loads(line({"text": "word " * 999, "code": "AB-12"}))["code"] == "AB-12"
    wide = json.loads(line({f"field{at}": "value" for at in range(500)}))
    assert 50 < len(wide) < 100 and wide["field0"] == "value"


@given(grade_lists, st.sampled_from(["{}", "```json\n{}\n```", "Here: {} Done."]))
def test_an_answer_is_read_only_if_it_grades_each_candidate_once(grades, form):
    text = form.format(json.dumps(dict(enumerate(grades, 1))))
    assert read_grades(text, len(grades)) == grades
    assert read_grades(text, len(grades) + 1) is None and read_grades(text[: text.index("}")], len(grades)) is None


@pytest.mark.parametrize(
    "text",
    ["9", "yes", '{"1": 10}', '{"1": true}', '{"1": 0.9}', '{"1": 9, "1": 0}', '{"1": 9} or {"1": 0}', '{"1": null}'],
)
def test_an_unclear_answer_is_no_answer(text):
    assert read_grades(text, 1) is None


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=60), st.floats(0.001, 0.999))
def test_a_higher_grade_never_lowers_a_probability_and_no_grade_leaves_it(noise, first_pass):
    grades, is_match = np.array([(9, True), (0, False)] * 40 + noise).T
    calibration = JudgeCalibration.fit(grades.astype(float), is_match.astype(bool))
    moved = calibration.probability(np.full(11, first_pass), np.r_[np.arange(10), np.nan])
    assert (np.diff(moved[:10]) >= -1e-12).all() and moved[10] == first_pass


@pytest.mark.parametrize(("match", "other", "is_trusted"), [(9, 0, True), (9, 7, True), (9, 9, False), (0, 9, False)])
def test_a_judge_that_leans_still_counts_and_one_that_is_constant_or_reversed_does_not(match, other, is_trusted):
    is_match = np.arange(40) < 20
    calibration = JudgeCalibration.fit(np.where(is_match, match, other).astype(float), is_match)
    assert (
        (calibration.log_odds[match] > 2 and calibration.log_odds[other] < -2) == bool(calibration.trust) == is_trusted
    )


def test_saved_answers_outlive_a_cut_line_and_belong_to_their_judge(tmp_path):
    GradeLog(tmp_path, "one").add(["a", "b"], [9, 0])
    (tmp_path / "judge.jsonl").write_bytes((tmp_path / "judge.jsonl").read_bytes()[:-4])
    GradeLog(tmp_path, "one").add(["c"], None)
    assert GradeLog(tmp_path, "one").grades == pytest.approx({"a": 9, "c": np.nan}, nan_ok=True)
    assert GradeLog(tmp_path, "other").grades == {}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["judge.url=http://localhost/v1"], "judge.model"),
        (["judge.model=name"], "judge.url"),
        (["judge.url=localhost:11434", "judge.model=name"], "server's address"),
        (["judge.url=http://me:secret@localhost/v1", "judge.model=name"], "api_key_env"),
        (["judge.url=http://localhost/v1?key=secret", "judge.model=name"], "api_key_env"),
        (["judge.url=http://localhost/v1", "judge.model=name", "judge.grades=a.csv"], "Keep one"),
        (["judge.grades=a.csv", "cascade.enabled=true"], "a judge of its own"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_repeating_a_secret(settings, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        load_config(overrides=settings)
    assert "secret" not in str(refusal.value)


def test_a_models_name_stays_text():
    assert load_config(overrides=["judge.url=http://localhost/v1", "judge.model=3.10"]).judge.model == "3.10"


@pytest.fixture
def recorded(example_run, tmp_path):
    (a, b), (c, d) = sorted(pairs(read(example_run.folder / "matches.csv")))[:2]

    def load(text):
        (file := tmp_path / "grades.csv").write_text(text.format(a=a, b=b, c=c, d=d))
        check_some_fit(file, example_run.inputs, example_run.config.tables)
        grades = read_recorded_grades(file, example_run.inputs, example_run.config.tables)
        return grades.get((a, b)), grades.get((c, d))

    return load


@pytest.mark.parametrize(
    ("text", "grades"),
    [
        ("left,right,grade\n{a},{b},9\n{c},{d},2\nnew,rows,4\n", (9, 2)),
        ("{a};{b};9,0\n{c};{d};\n", (9, None)),
        ("right_id,left_id,note,grade\n{b},{a},x,8\n{b},{a},y,6\n{d},{c},z,0\n", (7, 0)),
    ],
)
def test_recorded_grades_are_read_as_people_save_them(recorded, text, grades):
    assert recorded(text) == grades


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("l,r,grade\n{a},{b},9\n{c},{d},12\n", "line 3: '12' is no grade"),
        ("l,r,grade\n{a},{b},1\n{c},{d},0\n", "only 0 and 1"),
        ("l,r\n{a},{b}\n", "three columns"),
        ("x1,y9,grade\n{b},{a},9\n{d},{c},9\n", "look swapped"),
        ("l,r,grade\nof,other tables,9\n", "is not in the left table"),
    ],
)
def test_unusable_grades_are_refused_by_their_cause(recorded, text, message):
    with pytest.raises(InputError, match=message):
        recorded(text)
