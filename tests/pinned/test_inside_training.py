"""The pinned trainers on the CPU, with what the plan chooses for a GPU node: its ranks, precision and offloading."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from tests.backbones import FAMILIES
from tests.plugin import colours, runs
from verl_puer.config.llm import SftConfig
from verl_puer.config.load import load_config
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines.hugging_face import TransformersEngine
from verl_puer.llm.llama_factory import LlamaFactory
from verl_puer.llm.node.hardware import Node
from verl_puer.llm.node.plan import plan_run
from verl_puer.llm.node.shapes import BACKBONES
from verl_puer.prompts.matcher import matcher_chat

pytestmark = [pytest.mark.full, pytest.mark.verl]


@pytest.mark.parametrize(
    ("family", "node", "overrides", "chosen"),
    [
        ("qwen2", "4x80", [], (0, "never", 1)),
        ("qwen2", "2x24", [], (16, "between_steps", 2)),
        ("qwen2", "2x80", [], (16, "never", 1)),
        ("llama", "2x141", ["llm.grpo.offload=between_steps"], (0, "between_steps", 1)),
        ("llama", "2x80", ["llm.grpo.lora_rank=0"], (0, "always", 1)),
        ("qwen3", "1x24", [], (16, "between_steps", 1)),
    ],
)
def test_grpo_trains_as_planned(tmp_path, family, node, overrides, chosen):
    import torch
    from safetensors.torch import load_file

    config = load_config("llm", [f"llm.model={FAMILIES[family]}", *overrides])
    planned = plan_run(config, Node.describe(node)).config.llm.grpo
    assert (planned.lora_rank, planned.offload, planned.rollout_gpus) == chosen
    # The first case also has the real number of embeddings, far more than the tokenizer has tokens.
    sizes = {"vocab_size": BACKBONES[FAMILIES[family]]["vocab_size"]} if node == "4x80" else {}
    start = colours.unsure_model(tmp_path / "start", family, **sizes)
    kept = ("gpus", "lora_rank", "offload", "rollout_gpus", "dtype", "micro_batch_size")
    settings = {name: getattr(planned, name) for name in kept}
    job = runs.colour_job(
        tmp_path, start, 8, batch_size=4, max_steps=2, weight_updates=2, learning_rate=1e-3, **settings
    )
    result, _ = runs.finish(replace(job, final=True))

    assert [entry.step for entry in result.history] == [0, 1, 2]
    actor = job.checkpoints / "global_step_2/actor"
    assert json.loads((actor / "fsdp_config.json").read_text())["world_size"] == int(node[0])
    metrics = runs.logged((job.out / "verl.log").read_text())
    assert all(metrics[step]["actor/grad_norm"] > 0 for step in (1, 2))
    # The sampler had the weights of step 1, or it would disagree with the policy.
    assert metrics[2]["training/rollout_probs_diff_mean"] < 0.02
    before, after = (load_file(folder / "model.safetensors") for folder in (start, result.model))
    assert before.keys() == after.keys() and {tensor.dtype for tensor in after.values()} == {torch.bfloat16}
    assert any(not torch.equal(before[name], after[name]) for name in before) == (result.step > 0)


@pytest.mark.parametrize(("family", "ranks"), [("qwen2", 4), ("qwen3", 2), ("llama", 2)])
def test_sft_trains_and_merges_in_bfloat16(tmp_path, family, ranks):
    start = colours.unsure_model(tmp_path / "start", family)
    trainer = LlamaFactory(SftConfig(learning_rate=1e-2, epochs=8), Devices(cpu_processes=ranks), cpu_bfloat16=True)
    backbone = Backbone(str(start), TransformersEngine(4096, "bfloat16"), trainer, Counter())
    prompts = [backbone.prompter(matcher_chat, 500)([{"colour": one}, {"colour": "red"}]) for one in colours.COLOURS]
    tuned = backbone.fine_tune([(prompt, "Y") for prompt in prompts], None, tmp_path / "out")
    merged = replace(tuned, base=str(trainer.merge(tuned, tmp_path)), adapter=None)

    assert f"world size: {ranks}" in next(tmp_path.glob("out/scratch/*/train.log")).read_text()
    assert json.loads((tmp_path / "merge/model/config.json").read_text())["dtype"] == "bfloat16"
    labels = [backbone.label("Y"), backbone.label("N")]
    before, after, folded = (backbone.choose(one, prompts, labels)[:, 0] for one in (backbone.model(), tuned, merged))
    assert after.min() > before.max() and folded == pytest.approx(after, abs=0.03)
