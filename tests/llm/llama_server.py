"""Serving a small Llama-shaped model on loopback with conda-forge's llama-server."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest


def install():
    """Return llama-server's path. It is installed once, inside this Python environment."""
    prefix = Path(sys.prefix, "llama.cpp")
    if not (prefix / "bin/llama-server").exists():
        if not shutil.which("micromamba"):
            pytest.skip("llama-server is installed with micromamba, which is absent")
        command = ["micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        subprocess.run([*command, "llama.cpp=9222=cpu*"], check=True)
    return prefix / "bin/llama-server"


def write_gguf(folder, file, pre_tokenizer):
    """Convert a Llama-shaped model with a byte-level BPE. The conda package ships no converter."""
    import gguf
    from safetensors.torch import load_file  # NumPy has no bfloat16
    from transformers import AutoTokenizer

    shape = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    layers = shape["num_hidden_layers"]
    heads = {"q_proj": shape["num_attention_heads"], "k_proj": shape["num_key_value_heads"]}
    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    control = {token["content"] for token in tokenizer["added_tokens"]}

    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(shape["max_position_embeddings"])
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(shape["rms_norm_eps"])
    writer.add_rope_freq_base(shape.get("rope_parameters", shape)["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(vocabulary)
    writer.add_token_types([gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in vocabulary])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(shape["pad_token_id"])
    writer.add_eos_token_id(shape["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(AutoTokenizer.from_pretrained(folder).chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # GGUF interleaves the halves that RoPE rotates
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(model, folder, pre_tokenizer="gpt-2", context=2048):
    """Yield the address of a server that holds the Hugging Face model in the folder `model`."""
    program = install()
    write_gguf(Path(model), folder / "model.gguf", pre_tokenizer)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"-m model.gguf --host 127.0.0.1 --port {port} -t 1 -c {context} -np 1 --offline".split()
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen([program, *options], cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            while not _is_up(port):
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_up(port):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
