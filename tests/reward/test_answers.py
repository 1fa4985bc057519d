import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_puer.reward import format_answer, parse_answer

repeatable = settings(derandomize=True, deadline=None, database=None)
PIECES = ["<positive>", "</positive>", "<negative>", "</negative>", "</think>", "[", "]", ",", " ", "0", "1", "2", "٢"]


def answer(positives, negatives):
    return f"<positive>{positives}</positive><negative>{negatives}</negative>"


@repeatable
@given(st.lists(st.booleans(), min_size=1, max_size=30))
def test_a_formatted_answer_is_read_back(picked):
    assert parse_answer(format_answer(picked), len(picked)) == picked


@repeatable
@given(st.lists(st.integers(0, 4), max_size=4), st.lists(st.integers(0, 4), max_size=4))
def test_an_answer_is_valid_exactly_when_it_partitions_the_candidates(positives, negatives):
    valid = parse_answer(answer(positives, negatives), 3) is not None
    assert valid == (sorted(positives + negatives) == [1, 2, 3])


@repeatable
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join), st.booleans())
def test_any_text_gives_flags_or_none(text, strict):
    flags = parse_answer(text, 2, strict=strict)
    assert flags is None or len(flags) == 2


@pytest.mark.parametrize(
    "text",
    [
        "<positive> [2] </positive>\n<negative>[ 3,1 ]</negative>",
        "<negative>[1, 3]</negative><positive>[2]</positive>",
        f"<think>Perhaps {answer([1], [2, 3])}</think>{answer([2], [1, 3])}",
        f"Here it is: {answer([2], [1, 3])}.",
    ],
)
def test_spacing_order_and_reasoning_do_not_matter(text):
    assert parse_answer(text, 3) == [False, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<positive>[1, 2]</positive>",
        "<positive>[1]</positive><negative>[2]",
        "</positive><positive>[1]<negative>[2]</negative>",
        answer([1], [2]) + answer([2], [1]),
        answer("[1,]", [2]),
        answer("[-1]", [2]),
        answer("[1.0]", [2]),
        answer("[٢]", [1]),
        answer("1", [2]),
        pytest.param(answer(f"[{'9' * 10_000}]", [2]), id="more digits than int() takes"),
        pytest.param("<positive>[" * 200_000, id="endless tags"),
        pytest.param(answer(f"[{' ' * 2_000_000}x]", [2]), id="endless spaces"),
    ],
)
def test_a_malformed_or_hedged_answer_is_invalid(text):
    assert parse_answer(text, 2) is None


def test_the_papers_check_lets_a_repeated_number_pass():
    assert parse_answer(answer([1, 1], []), 2, strict=False) == [True, False]
    assert parse_answer(answer([1, 3], []), 2, strict=False) is None
    assert parse_answer(answer([1], []), 2, strict=False) is None
