"""What is refused before any training, and how a backbone's chat template is followed."""

import re
import shutil
from pathlib import Path

import pytest

from verl_puer.api.llm_roles import check_llm, llm_roles
from verl_puer.blocker import FusedBlocker
from verl_puer.config.blocker import BlockerConfig
from verl_puer.config.load import load_config
from verl_puer.errors import ConfigError
from verl_puer.llm import checks
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines.vllm_offline import LORA_RANKS
from verl_puer.llm.tiny import TEMPLATE
from verl_puer.llm.tokens import Tokens
from verl_puer.prompts.matcher import matcher_chat

BLOCKER = FusedBlocker(BlockerConfig())
BACKBONES = sorted((Path(__file__).parents[2] / "recipes/backbones").glob("*.yaml"))
RECIPES = sorted((Path(__file__).parents[2] / "recipes").glob("run_*.sh"))


def check(*overrides, dry_run=False, columns=("title", "price")):
    check_llm(load_config("tiny", ["blocker.encoder=null", *overrides]), dry_run=dry_run, columns=columns)


@pytest.mark.parametrize("source", ["llm", "paper", "tiny", *BACKBONES], ids=lambda source: Path(source).stem)
def test_every_shipped_configuration_is_sound(source):
    assert load_config(source).roles == "llm"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("llm.sft.epochs=0", "llm.sft.epochs must be greater than 0"),
        ("llm.sft.lora_rank=1024", "llm.sft.lora_rank must be less than or equal to 512"),
        ("llm.device=gpu", "llm.device must be"),
        ("llm.matcher.engine=tgi", "llm.matcher.engine must be 'vllm', 'transformers' or 'server'"),
        ("llm.matcher.labels=[a,a]", "two different words"),
        ("llm.enrichment.attributes=['<|im_end|>']", "llm.enrichment.attributes"),
        ("llm.inference.engine=vllm", "vLLM needs GPUs"),
        ("llm.selector.engine=server", "llm.selector.fine_tune=false"),
        ("llm.grpo.group_size=1", "group_size"),
        ("llm.grpo.offload=yes", "offload must be 'never', 'between_steps' or 'always'"),
        ("llm.grpo.rollout_gpus=3", "must divide its 2 GPUs"),
        ("llm.grpo.rollout_memory=40", "share of a card"),
        ("llm.dtype=half", "llm.dtype must be 'bfloat16' or 'float32'"),
        ("llm.selector.think_tokens=-1", "llm.selector.think_tokens must be greater than or equal to 0"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(ConfigError, match=message):
        load_config("tiny", [override])


def test_sft_takes_the_largest_rank_that_vllm_loads_and_no_more():
    load_config("llm", [f"llm.sft.lora_rank={LORA_RANKS[-1]}"])
    with pytest.raises(ConfigError, match="lora_rank"):
        load_config("llm", [f"llm.sft.lora_rank={LORA_RANKS[-1] + 1}"])


@pytest.mark.parametrize(
    ("preset", "gpus", "absent", "message"),
    [
        ("llm", 0, None, "needs a GPU"),
        ("llm", 2, "vllm", r"needs vllm.*\.\[gpu\]"),
        ("llm", 0, "torch", r"needs torch.*\.\[gpu\]"),
        ("tiny", 0, "llguidance", r"needs llguidance.*\.\[sft\]"),
    ],
)
def test_what_the_machine_lacks_is_named(monkeypatch, preset, gpus, absent, message):
    monkeypatch.setattr(Devices, "visible", lambda: Devices(tuple(map(str, range(gpus)))))
    monkeypatch.setattr(checks, "find_spec", lambda module: None if module == absent else module)
    with pytest.raises(ConfigError, match=message):
        check_llm(load_config(preset), dry_run=False)


def test_a_role_takes_its_own_model_and_engine():
    served = ["llm.enrichment.engine=server", "llm.enrichment.fine_tune=false"]
    roles = llm_roles(load_config("tiny", ["llm.model=a", "llm.matcher.model=b", *served]), BLOCKER)
    assert [role.backbone.name for role in (roles.enricher, roles.matcher, roles.selector)] == ["a", "b", "a"]
    assert [type(role.backbone.engine).__name__ for role in (roles.enricher, roles.matcher)] == [
        "ServerEngine",
        "Replicas",
    ]


@pytest.mark.parametrize(
    ("override", "changed"),
    [
        ("llm.model=other", {"enricher", "matcher", "selector"}),
        ("llm.matcher.model=other", {"matcher"}),
        ("llm.enrichment.views=5", {"enricher"}),
        ("reward.alpha=0.9", {"selector"}),
        ("llm.grpo.learning_rate=0.5", {"selector"}),
        ("llm.prompts.domain=shoes", {"enricher", "matcher", "selector"}),
        ("llm.sft.micro_batch_size=1", set()),
        ("llm.grpo.gpus=4", set()),
        ("llm.inference.batch_tokens=99", set()),
    ],
)
def test_stages_are_redone_for_what_changes_their_result_and_nothing_else(override, changed):
    before, after = (llm_roles(load_config("tiny", overrides), BLOCKER) for overrides in ([], [override]))
    names = ("enricher", "matcher", "selector")
    assert {name for name in names if getattr(before, name).settings != getattr(after, name).settings} == changed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("llm.model=./no/such/folder", "llm.model: './no/such/folder' is neither"),
        ("llm.selector.model=not a name", "llm.selector.model: 'not a name' is neither"),
        ("blocker.encoder=./no/such/folder", "blocker.encoder: "),
        ("llm.matcher.labels=[Yes!,mismatch]", "takes . tokens.*llm.matcher.labels"),
        ("llm.matcher.max_prompt_tokens=40", "llm.matcher.max_prompt_tokens: A prompt takes"),
        ("llm.grpo.max_prompt_tokens=100", "llm.grpo.max_prompt_tokens: A prompt takes"),
        ("llm.enrichment.max_prompt_tokens=2000", "reads only 2048 tokens"),
        ("llm.prompts.instruction=" + "qz " * 400, "A prompt takes"),
        ("llm.selector.think_tokens=1600", "reads only 2048 tokens"),
        ("workflow.list_size=20", "20 candidates takes .* llm.grpo.max_answer_tokens is 32"),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_bad_name_label_or_budget_is_named(override, message, dry_run):
    with pytest.raises(ConfigError, match=message):
        check(override, dry_run=dry_run)


@pytest.mark.slow
def test_the_budget_is_checked_for_the_tables_own_columns():
    check()
    with pytest.raises(ConfigError, match="fewer columns"):
        check(columns=[f"column {number}" for number in range(60)])


@pytest.mark.slow
def test_only_a_dry_run_goes_on_without_a_model_that_it_cannot_reach(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    check("llm.model=some/model", dry_run=True)
    with pytest.raises(ConfigError, match="some/model could not be fetched"):
        check("llm.model=some/model")


@pytest.fixture
def with_template(tiny, tmp_path):
    def copy(template):
        folder = shutil.copytree(tiny.model().base, tmp_path / "model")
        file = folder / "chat_template.jinja"
        file.write_text(template) if template else file.unlink()
        return str(folder)

    return copy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template"),
        ("{{ raise_exception('System role not supported') }}", "System role not supported"),
        ("{{ messages[-1].content }}", "drops a message"),
        (TEMPLATE + "<think>\n", "always reasons"),
    ],
)
def test_an_unfit_template_is_refused(with_template, template, message):
    with pytest.raises(ConfigError, match=message):
        check(f"llm.model={with_template(template)}")


@pytest.mark.slow
def test_a_template_that_can_reason_is_told_not_to(with_template):
    folder = with_template(TEMPLATE + "<think>{% if enable_thinking is false %}</think>{% endif %}")
    check(f"llm.model={folder}")
    tokens = Tokens(folder)
    assert tokens.tokenizer.decode(tokens.prompter(matcher_chat, 200)([{}, {}]).tokens).endswith("<think></think>")


@pytest.mark.slow
def test_an_answer_ends_as_the_template_ends_it_and_holds_no_control_token(with_template):
    tokens = Tokens(with_template(TEMPLATE.replace("<|im_end|>", "<|pad|>")))
    assert tokens.end_of_turn == tokens.tokenizer.pad_token_id != tokens.tokenizer.eos_token_id
    assert tokens.tokenizer.eos_token_id not in tokens.encode("<|im_end|>")


@pytest.mark.slow
@pytest.mark.parametrize("script", RECIPES, ids=lambda script: script.stem)
def test_tiny_has_room_for_each_recipes_words_beside_five_columns(script):
    words = re.findall(r'--(domain|instruction) "([^"]+)"', script.read_text())
    columns = ("title", "category", "brand", "modelno", "price")
    check(*(f"llm.prompts.{name}={text}" for name, text in words), columns=columns)
