import subprocess
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from hypothesis import assume, example, given, seed, settings
from hypothesis import strategies as st

from verl_puer.config.load import load_config, load_saved_config, preset_names, setting_names, to_yaml
from verl_puer.config.validation import validate
from verl_puer.errors import ConfigError

STORED_RUNS = sorted((Path(__file__).parent / "stored").glob("*/*.tar.xz"))
VALUES = [
    *["0", "1", "2", "-1", "0.5", "1e-4", "1e999", "nan", ".inf", "9" * 400, "true", "no", "null", "", "???"],
    *["llm", "cpu", "server", "float32", "always", "[]", "[a,b]", "[[a]]", "[null]", "{a: 1}", "{1: a}", "[", "a\nb"],
    *["${seed}", "${llm}", "${absent}", "${", "!!binary YQ==", "!!set {a}", "!!int a", "2020-01-01"],
]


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
        ("blocker.neighbors=0", "must be greater than or equal to 2"),
        ("blocker.temperature=nan", "must be a finite number"),
        ("blocker.temperature=0", "must be greater than 0"),
        ("min_precision=95", "above 0 and below 1"),
        ("min_precision=0.9 decision.cutoff=0.5", "Keep one"),
        ("seed", "key=value"),
        ("seed=[", "cannot read"),
        ("[=1", "cannot read"),
        pytest.param("cutoff=" + "9" * 400, "too large", id="huge"),
        ("blocker=1", "bad value for a section"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_config("compact", overrides.split())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("reward.alpha=7", "reward.alpha must be between 0 and 1, not 7.0."),
        ("reward.rule=literal", "reward.rule must be 'corrective' or 'paper', not 'literal'."),
        ("roles=large", "roles must be 'compact', 'cross-encoder' or 'llm', not 'large'."),
        ("blocker.dense_weight=nan", "blocker.dense_weight must be from 0 to 1, not nan."),
        ("cutoff=1", "decision.cutoff must be above 0 and below 1, not 1.0."),
        ("llm.sft.epochs=0", "llm.sft.epochs must be greater than 0, not 0.0."),
        ("llm.grpo.kl_coefficient=inf", "llm.grpo.kl_coefficient must be a finite number, not inf."),
        ("llm.matcher.max_prompt_tokens=0", "llm.matcher.max_prompt_tokens must be greater than 0, not 0."),
        ("llm.grpo.overrides=[[a]]", "llm.grpo.overrides.0 must be a valid string, not ['a']."),
        (
            "tables.encoding=hex",
            "tables.encoding must name a text encoding such as cp1250, gbk or shift_jis, not 'hex'.",
        ),
    ],
)
def test_a_refusal_gives_the_key_what_is_allowed_and_the_value(override, message):
    with pytest.raises(ConfigError) as refusal:
        load_config("compact", [override])
    assert str(refusal.value) == message


@pytest.mark.parametrize(
    ("overrides", "message", "switch"),
    [
        ("llm.dtype=float32", "bfloat16 on GPUs", "roles=compact"),
        ("llm.device=cpu", "set llm.inference.engine=transformers", "roles=compact"),
        ("llm.enrichment.engine=server", "llm.enrichment.fine_tune=false", "llm.enrichment.enabled=false"),
        ("llm.matcher.engine=server", "llm.matcher.fine_tune=false", "workflow.matcher=false"),
        ("llm.grpo.nodes=2", "Set ray_address", "workflow.selector=false"),
        ("llm.grpo.dtype=float32", "only on the CPU", "workflow.selector=false"),
        ("llm.grpo.offload=always llm.grpo.lora_rank=8", "use between_steps", "roles=compact"),
    ],
)
def test_a_rule_across_settings_holds_only_for_a_role_that_plays(overrides, message, switch):
    with pytest.raises(ConfigError, match=message):
        load_config("llm", overrides.split())
    load_config("llm", [*overrides.split(), switch])


@pytest.mark.slow
@seed(0)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(["compact", "tiny"]),
    st.sampled_from(setting_names()) | st.text("seed.[]0", max_size=6),
    st.sampled_from(VALUES) | st.text(max_size=6),
)
def test_any_override_gives_a_valid_configuration_or_one_line_of_refusal(preset, key, value):
    try:
        config = load_config(preset, [f"{key}={value}"])
    except ConfigError as error:
        assert "\n" not in str(error)
    else:
        assert to_yaml(validate(config)) == to_yaml(config)


def test_values_take_the_type_of_their_setting(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("seed: ${blocker.neighbors}\ntables: {left_id: 7}\nllm: {sft: {learning_rate: 1e-4, epochs: 2}}")
    config = load_config(file, ["tables.left_header=3", "llm.sft.overrides={fp16: true, betas: [1, a]}"])
    assert (config.seed, config.tables.left_id, config.tables.left_header) == (20, "7", 3)
    # A stage's hash tells 2 from 2.0.
    assert repr((config.llm.sft.learning_rate, config.llm.sft.epochs)) == "(0.0001, 2.0)"
    assert config.llm.sft.overrides == {"fp16": True, "betas": [1, "a"]}


@pytest.mark.parametrize("archive", STORED_RUNS, ids=lambda archive: archive.name)
def test_a_released_runs_settings_still_load(archive, tmp_path):
    with tarfile.open(archive) as run:
        saved = next(run.extractfile(member).read() for member in run if member.name.endswith("config.yaml"))
    (tmp_path / "config.yaml").write_bytes(saved)
    loaded = asdict(load_saved_config(tmp_path / "config.yaml"))
    assert yaml.safe_load(saved)["workflow"].items() <= loaded["workflow"].items()


def test_a_saved_configuration_is_checked_too(tmp_path):
    (tmp_path / "config.yaml").write_text("reward: {alpha: 7}")
    with pytest.raises(ConfigError, match=r"reward\.alpha must be between 0 and 1"):
        load_saved_config(tmp_path / "config.yaml")


def test_the_help_and_the_reward_need_no_pydantic():
    script = "import sys; sys.modules['pydantic'] = None; import verl_puer.reward, verl_puer.cli; verl_puer.cli.main()"
    subprocess.run([sys.executable, "-c", script, "--help"], check=True, capture_output=True)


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
