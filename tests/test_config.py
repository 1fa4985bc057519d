import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from verl_puer.config.load import load_config, preset_names, to_yaml
from verl_puer.errors import ConfigError


@pytest.mark.parametrize("preset", preset_names())
def test_a_saved_configuration_reads_back(preset, tmp_path):
    config = load_config(preset)
    (tmp_path / "saved.yaml").write_text(to_yaml(config))
    assert load_config(tmp_path / "saved.yaml") == config


def test_an_override_beats_a_file_which_beats_its_preset(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("extends: thorough\nseed: 3\nblocker:\n  neighbors: 30\n", encoding="utf-8-sig")
    config = load_config(file, ["seed=4", "min_precision=0.95"])
    assert (config.seed, config.blocker.neighbors, config.decision.min_precision) == (4, 30, 0.95)
    assert config.blocker.encoder.endswith("all-MiniLM-L6-v2")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("blocker.neighbours=5", "Did you mean 'blocker.neighbors'"),
        ("rounds=5", "Did you mean 'workflow.rounds'"),
        ("blocker.neighbors=many", "bad value for blocker.neighbors"),
        ("blocker.neighbors=0", "must be 2 or more"),
        ("blocker.temperature=nan", "must be above 0"),
        ("min_precision=95", "above 0 and below 1"),
        ("min_precision=0.9 decision.cutoff=0.5", "Keep one"),
        ("seed", "key=value"),
        ("seed=[", "cannot read"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_config("compact", overrides.split())


def test_an_unknown_preset_lists_the_others():
    with pytest.raises(ConfigError, match="compact, llm, paper, thorough, tiny"):
        load_config("fast")


def test_paper_names_each_literal_rule():
    paper = load_config("paper")
    workflow = paper.workflow
    assert (paper.reward.rule, paper.reward.strict, paper.cascade.enabled) == ("paper", False, False)
    assert (workflow.rounds, workflow.warmup_rounds, workflow.empty_lists) == (2, 2, None)
    assert not any([workflow.hard_negatives, workflow.confirm_top_only, workflow.keep_confirmed])
    assert (paper.decision.calibrate, paper.decision.cutoff, paper.llm.enrichment.own_view) == (False, 0.5, False)
    assert (paper.blocker.dense_weight, paper.blocker.growth, paper.blocker.rival_penalty) == (1, 1, 0)


@given(st.lists(st.sampled_from([*"ab :#,'\"[]{}\\$?-", "${oc.env:HOME}", "no"]), max_size=8).map("".join))
@settings(max_examples=20)
@example("A match: the same # of items, ${oc.env:HOME}")
def test_the_words_for_the_prompts_stay_text_through_a_saved_run(tmp_path_factory, text):
    assume(text != "???")
    config = load_config("compact", [f"llm.prompts.instruction={text}"])
    (file := tmp_path_factory.getbasetemp() / "words.yaml").write_text(to_yaml(config))
    assert config.llm.prompts.instruction == load_config(file).llm.prompts.instruction == text
