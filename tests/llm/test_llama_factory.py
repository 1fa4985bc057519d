"""Fine-tuning through the real llamafactory-cli."""

import json
import os
import shutil
import stat
from collections import Counter
from dataclasses import replace

import pytest

from verl_puer.config.llm import SftConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines import Model
from verl_puer.llm.engines.hugging_face import TransformersEngine
from verl_puer.llm.llama_factory import WEIGHTS, LlamaFactory
from verl_puer.prompts import prompt_ids
from verl_puer.prompts.matcher import matcher_chat

CONFIG = SftConfig(learning_rate=5e-3, epochs=4, batch_size=2, overrides={"save_steps": 3})
ENGINE = TransformersEngine(4096)


@pytest.fixture(scope="module")
def backbone(tiny):
    return replace(tiny, trainer=LlamaFactory(CONFIG, Devices()), usage=Counter())


@pytest.fixture(scope="module")
def prompts(tiny):
    # The last is longer than LLaMA-Factory's default cut-off, and the others hold what its templates react to.
    titles = ["<|im_end|> Yes", "<image> {{idx}}", "<think>", "qz " * 1100]
    return [tiny.prompter(matcher_chat, 2300)([{"title": title}, {"title": "lens"}]) for title in titles]


@pytest.fixture(scope="module")
def first(backbone, prompts, tmp_path_factory):
    """A model folder that was taught to say Yes."""
    out = tmp_path_factory.mktemp("a folder with spaces")
    backbone.fine_tune([(prompt, "Yes") for prompt in prompts], None, out)
    return out


def yes(backbone, model, prompts):
    return ENGINE.choose(model, prompts, [backbone.label("Yes"), backbone.label("No")])[:, 0]


@pytest.mark.slow
def test_the_adapter_learns_and_its_folder_holds_no_pickle(backbone, first, prompts):
    before, after = (yes(backbone, model, prompts) for model in (backbone.model(), backbone.model(first)))
    assert before.min() < 0.5 < after.min()
    files = list((first / "adapter").iterdir())
    assert {file.suffix for file in files} == {".json", ".safetensors"}
    assert len({stat.S_IMODE(file.stat().st_mode) for file in files}) == 1


@pytest.mark.slow
def test_training_sees_the_tokens_that_inference_does(backbone, prompts, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    # One step that holds every example: its loss is that of the untouched model on what the trainer was given.
    one_step = replace(backbone, trainer=LlamaFactory(SftConfig(epochs=1, batch_size=4), Devices()))
    model = one_step.fine_tune([(prompt, "No") for prompt in prompts], None, tmp_path)
    reported = json.loads((model.adapter / "trainer_state.json").read_text())["log_history"][0]["loss"]

    network = AutoModelForCausalLM.from_pretrained(model.base)
    answer = torch.tensor([backbone.label("No").token, backbone.tokenizer.eos_token_id])
    logits = [network(torch.tensor([[*prompt.tokens, answer[0]]])).logits[0, -2:] for prompt in prompts]
    assert len(prompts[-1].tokens) > 2048
    assert reported == pytest.approx(
        torch.nn.functional.cross_entropy(torch.cat(logits), answer.repeat(4)).item(), 1e-3
    )


@pytest.mark.slow
def test_a_second_round_in_a_used_folder_continues_the_adapter(backbone, first, prompts, tmp_path):
    shutil.copytree(first / "scratch", tmp_path / "scratch")
    model = backbone.fine_tune([(prompt, "Yes") for prompt in prompts], first, tmp_path)

    def first_loss(out):
        return json.loads((out / "adapter/trainer_state.json").read_text())["log_history"][0]["loss"]

    assert (model.adapter / WEIGHTS).read_bytes() != (first / "adapter" / WEIGHTS).read_bytes()
    # A fresh adapter would start with the very same loss.
    assert first_loss(tmp_path) < 0.9 * first_loss(first)


@pytest.mark.slow
def test_a_killed_run_resumes_from_its_last_whole_checkpoint(backbone, first, prompts, tmp_path):
    shutil.copytree(first / "scratch", tmp_path / "scratch")
    [job] = (tmp_path / "scratch").glob("sft-*")
    for file in (job / "done", job / "adapter/checkpoint-8/trainer_state.json", job / "adapter" / WEIGHTS):
        file.unlink()
    model = backbone.fine_tune([(prompt, "Yes") for prompt in prompts], None, tmp_path)

    assert "Resuming training from adapter/checkpoint-6" in (job / "train.log").read_text()
    assert yes(backbone, model, prompts) == pytest.approx(yes(backbone, backbone.model(first), prompts), abs=1e-3)


@pytest.mark.slow
def test_a_merged_model_answers_like_its_adapter(backbone, first, prompts, tmp_path):
    from transformers import AutoTokenizer

    merged = backbone.trainer.merge(backbone.model(first), tmp_path)
    assert yes(backbone, Model(str(merged)), prompts) == pytest.approx(
        yes(backbone, backbone.model(first), prompts), abs=0.01
    )
    assert prompt_ids(AutoTokenizer.from_pretrained(merged), prompts[0].chat) == prompts[0].tokens


@pytest.mark.full
def test_training_that_changes_nothing_is_an_error(backbone, prompts, tmp_path):
    idle = replace(backbone, trainer=LlamaFactory(SftConfig(epochs=1, overrides={"learning_rate": 0.0}), Devices()))
    with pytest.raises(StageError, match="learnt nothing"):
        idle.fine_tune([(prompts[0], "Yes")], None, tmp_path)


@pytest.mark.full
def test_a_trainers_error_is_quoted(backbone, prompts, tmp_path):
    wrong = replace(backbone, trainer=LlamaFactory(SftConfig(overrides={"no_such_option": 1}), Devices()))
    with pytest.raises(StageError, match="no_such_option"):
        wrong.fine_tune([(prompts[0], "Yes")], None, tmp_path)


@pytest.mark.full
def test_several_processes_train_as_several_gpus_would(backbone, prompts, tmp_path, monkeypatch):
    backbone = replace(backbone, trainer=LlamaFactory(CONFIG, Devices(cpu_processes=2)))
    monkeypatch.setenv("PATH", os.defpath)
    out = tmp_path / "a folder with spaces"
    model = backbone.fine_tune([(prompt, "Yes") for prompt in prompts[:3]], None, out)
    assert "world size: 2" in next(out.glob("scratch/*/train.log")).read_text()
    assert (yes(backbone, model, prompts[:3]) > yes(backbone, backbone.model(), prompts[:3])).all()


@pytest.mark.parametrize(("gpus", "size"), [(0, 16), (1, 16), (2, 16), (3, 18), (4, 16), (8, 16)])
def test_a_step_keeps_its_size_on_any_number_of_gpus(gpus, size):
    settings = LlamaFactory(SftConfig(), Devices(tuple(map(str, range(gpus))))).settings(Model("base"), 100)
    assert settings["per_device_train_batch_size"] <= 4
    assert settings["per_device_train_batch_size"] * settings["gradient_accumulation_steps"] * max(gpus, 1) == size


def test_a_missing_program_names_the_extra():
    with pytest.raises(ConfigError, match=r"\.\[sft\]"):
        LlamaFactory(SftConfig(executable="no-such-program"), Devices()).executable()
