"""A model's files may be a stranger's, so loading them runs none of their code and fetches nothing that they name."""

import json
import os
from contextlib import suppress
from pickle import UnpicklingError

import pytest

from verl_puer.blocker import dense
from verl_puer.errors import ConfigError
from verl_puer.llm.engines import Model
from verl_puer.llm.engines.hugging_face import TransformersEngine
from verl_puer.llm.tokens import load_tokenizer

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def requests(monkeypatch):
    """Return the addresses that are asked for. No request leaves the process."""
    asked = []

    def send(client, request, **options):
        asked.append(str(request.url))
        raise OSError("no network")

    monkeypatch.setattr("httpx.Client.send", send)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    return asked


@pytest.fixture
def encoder(tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=8, **sizes)).save_pretrained(tmp_path / "base")
    BertTokenizer().save_pretrained(tmp_path / "base")
    dense._load(str(tmp_path / "base")).save(str(tmp_path / "encoder"), create_model_card=False)
    return tmp_path / "encoder"


def add_settings(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def test_an_encoder_cannot_have_its_pickle_run(encoder, tmp_path):
    import torch

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (encoder / "model.safetensors").unlink()
    torch.save({"weight": MakesFolder()}, encoder / "pytorch_model.bin")
    add_settings(encoder / "sentence_bert_config.json", model_kwargs={"weights_only": False})
    # transformers heeds that setting where it opens the weights to learn their precision.
    add_settings(encoder / "config.json", dtype=None)
    with suppress(UnpicklingError, AttributeError):
        dense._load(str(encoder))
    assert not (tmp_path / "ran").exists()


def test_an_encoder_in_a_folder_fetches_nothing(encoder, requests):
    add_settings(encoder / "sentence_bert_config.json", tokenizer_name_or_path="some/tokenizer")
    with pytest.raises(ConfigError, match="Cannot load the encoder"):
        dense._load(str(encoder))
    assert requests == []


@pytest.mark.parametrize("load", [load_tokenizer, lambda name: TransformersEngine(1)._load(Model(name))])
def test_nobody_is_offered_a_models_own_code(tmp_path, monkeypatch, load):
    questions, classes = [], {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    monkeypatch.setattr("builtins.input", lambda question: questions.append(question) or "n")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with suppress(ValueError, OSError):
        load(str(tmp_path))
    assert questions == []
