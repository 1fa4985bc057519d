from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import conftest
from verl_puer.config.load import load_config
from verl_puer.data.dataset import Link
from verl_puer.data.pairs import Labels, Origin, Pairs
from verl_puer.data.rivals import Cardinality
from verl_puer.entities.clusters import cluster
from verl_puer.errors import ConfigError
from verl_puer.features.store import FeatureStore
from verl_puer.inputs import AsRead, Inputs, Task
from verl_puer.rules.hard import HardRules
from verl_puer.scoring.decision import Decision


def as_read(**columns):
    return AsRead("", "id", {}, pd.DataFrame(columns, dtype=object))


PEOPLE = as_read(
    zip=["007", "7", "007", "N/A"],
    age=["9", "10", "30", "old"],
    born=["25/03/2024", "2024-03-25", "01/02/2020", ""],
    **{"Tax no": ["12345678901234567891", "12345678901234567892", "", ""]},
)


def rules(*settings, sides=(PEOPLE, PEOPLE)):
    made = HardRules(sides, load_config(overrides=settings))
    made.check()
    return made


@pytest.mark.parametrize(
    ("condition", "pairs"),
    [
        ("l.zip = r.zip", [(0, 2)]),
        ('l."tax no" = r."Tax no"', []),
        ("L.born = R.BORN -- the same day", [(0, 1)]),
        ("l.zip = r.zip OR l.born = r.born", [(0, 1), (0, 2)]),
        ("l.age = 9 AND l.born = r.born", [(0, 1)]),
        ("l.age + 1 = r.age", [(0, 1)]),
        ("left(l.age, 1) = '1' AND l.born = r.born", [(0, 1)]),
    ],
)
def test_always_finds_its_pairs_among_no_candidates(condition, pairs):
    assert sorted(rules(f"rules.always={condition}").required(Pairs.empty()).tuples()) == pairs


def test_a_blank_triggers_nothing_and_numbers_compare_as_numbers():
    every = conftest.rows(list(combinations(range(4), 2)))
    assert every[rules("rules.never=l.zip <> r.zip").forbids(every)].tuples() == [(0, 1), (1, 2)]
    assert every[rules("rules.never=l.age > 9 AND r.age > l.age").forbids(every)].tuples() == [(1, 2)]


def test_a_rule_with_no_equality_is_tried_on_the_candidates_and_says_so(caplog):
    required = rules("rules.always=abs(l.age - r.age) < 25").required(conftest.rows([(0, 1), (0, 3)]))
    assert required.tuples() == [(0, 1)] and "only the Blocker's candidates" in caplog.text


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("l.zap = r.zip", "l has no column 'zap'"),
        ("a.zip = b.zip", "called l and r"),
        ("l.zip = = r.zip", "at character 9"),
        ("l.zip", "neither true nor false"),
        ("zip = 1", "reads no column"),
        ("l.zip = r.zip; SELECT 1", "one condition and nothing else"),
        ("l.zip = r.zip FROM l", "one condition and nothing else"),
        ("l.zip IN (SELECT * FROM 'zips.csv')", "a subquery"),
        ("l.zip = r.zip AND random() < 0.5", "cannot use random"),
        ("no_such(l.zip, r.zip)", "no_such does not exist"),
        ("l.born::INT = r.born::INT", "Could not convert"),
    ],
)
def test_a_bad_rule_is_refused_by_its_column_or_place(condition, message):
    with pytest.raises(ConfigError, match=f"rules.never, in .*{message}"):
        rules(f"rules.never={condition}")


def test_two_columns_that_differ_in_case_alone_are_refused_in_one_rule():
    with pytest.raises(ConfigError, match="SQL ignores case"):
        rules('rules.never=l.town <> r.town OR l."Town" <> r."Town"', sides=[as_read(town=["a"], Town=["b"])] * 2)


def test_the_database_reads_no_file(tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    [rule] = rules("rules.never=l.zip = r.zip")._never
    with pytest.raises(Exception, match="disabled by configuration"):
        rule.database.frame(f"FROM read_csv('{tmp_path / 'own.csv'}')")


@pytest.mark.parametrize("copies", [1500, 30_000])
def test_a_value_that_would_join_thousands_is_refused_until_it_is_left_out(copies):
    sides = [as_read(phone=["000-0000"] * copies + ["555-0101"] * 2)] * 2
    with pytest.raises(ConfigError, match=f"{copies:,} rows on the value '000-0000'"):
        rules("rules.always=l.phone = r.phone", sides=sides)
    spared = rules("rules.always=l.phone = r.phone AND l.phone <> '000-0000'", sides=sides)
    assert spared.required(Pairs.empty()).tuples() == [(copies, copies + 1)]


def test_rules_add_up_and_an_empty_value_drops_them():
    given = ["rules.never=f(l.a, r.a) > 1", """rules.never=["l.b = '${x}'", l.c = r.c]"""]
    config = load_config(load_config(overrides=given[:1]), given[1:])
    assert config.rules.never == ["f(l.a, r.a) > 1", "l.b = '${x}'", "l.c = r.c"]
    assert load_config(config, ["rules.never="]).rules.never == []


SIZE = 6
cells = st.lists(st.sampled_from(["", "x", "y"]), min_size=SIZE, max_size=SIZE)
links = st.dictionaries(st.sampled_from(list(combinations(range(SIZE), 2))), st.floats(0.01, 0.99), min_size=1)


def clusters(country, email, scored, one_table, known=(), settled=None):
    tables = [conftest.table(name, word=[f"{name} {row}" for row in range(SIZE)]) for name in "ab"[: 2 - one_table]]
    hard = rules(
        "rules.never=l.country <> r.country",
        "rules.always=l.email = r.email",
        sides=[as_read(country=country, email=email)] * 2,
    )
    if not one_table:
        hard = HardRules([as_read(country=country, email=email) for _ in "ab"], hard.config)
    task = Task(
        FeatureStore(Link(tables[0], tables[-1])), Labels.of(conftest.rows(known), True, Origin.KNOWN), rules=hard
    )
    matches = Decision(0.5, Cardinality(0, 0), False, neighbors=2).matches(task, conftest.scores(scored), settled)
    return cluster(Inputs(tables, {}, [task]), [matches], neighbors=2)


@pytest.mark.slow
@settings(max_examples=15)
@given(cells, cells, links, st.booleans(), st.lists(st.integers(0, 2), min_size=SIZE, max_size=SIZE))
def test_never_holds_within_every_cluster_and_always_wherever_never_is_silent(
    country, email, scored, one_table, earlier
):
    numbers = clusters(country, email, scored, one_table, settled=np.array(earlier))
    for a, b in combinations(range(len(numbers)), 2):
        countries = {country[a % SIZE], country[b % SIZE]} - {""}
        crosses = one_table or (a < SIZE <= b)
        assert not (crosses and numbers[a] == numbers[b] and len(countries) > 1)
        if crosses and len(set(country) - {""}) < 2 and email[a % SIZE] == email[b % SIZE] != "":
            assert numbers[a] == numbers[b]


def test_a_new_rule_splits_every_earlier_entity_that_breaks_it():
    scored = {(0, 1): 0.99, (2, 3): 0.99, (3, 4): 0.98}
    numbers = clusters(["x", "y", "x", "", "y", ""], [""] * SIZE, scored, True, settled=np.array([0, 0, 1, 1, 1, 2]))
    assert numbers[2] == numbers[3] and len(np.unique(numbers)) == 5


def test_rows_that_were_never_compared_do_not_meet_through_a_third_unless_the_user_says_so():
    country, scored = ["x", "", "y", "", "", ""], {(0, 1): 0.99, (1, 2): 0.98}
    assert len(np.unique(clusters([""] * SIZE, [""] * SIZE, scored, True)[:3])) == 1
    first, second, third = clusters(country, [""] * SIZE, scored, True)[:3]
    assert first == second != third
    assert len(np.unique(clusters(country, [""] * SIZE, scored | {(0, 2): 0.1}, True, known=[(0, 2)])[:3])) == 1
