"""The pinned packages work together."""

import subprocess
import sys
from datetime import timedelta

import pytest

from tests.backbones import FAMILIES, SHRUNK, real_config
from verl_puer.cli.doctor import diagnose

pytestmark = pytest.mark.full

# cuDNN's attention compiles kernels like this, with whatever torch has loaded.
COMPILE = """
import ctypes, pathlib, torch, faiss
torch._preload_cuda_deps()
nvrtc = ctypes.CDLL(str(pathlib.Path(torch.__file__).parents[1] / "nvidia/cu13/lib/libnvrtc.so.13"))
program, log = ctypes.c_void_p(), ctypes.create_string_buffer(4096)
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void kernel() {}", b"kernel.cu", 0, None, None)
status = nvrtc.nvrtcCompileProgram(program, 0, None)
nvrtc.nvrtcGetProgramLog(program, log)
assert status == 0, log.value
assert hasattr(faiss, "StandardGpuResources")
"""


def test_torch_compiles_a_kernel_beside_faiss_gpu():
    done = subprocess.run([sys.executable, "-c", COMPILE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_loads_as_on_verls_second_rank(tmp_path, family):
    from accelerate import init_empty_weights
    from transformers import AutoModelForCausalLM

    AutoModelForCausalLM.from_config(real_config(family, vocab_size=100, **SHRUNK)).save_pretrained(tmp_path)
    with init_empty_weights():
        assert AutoModelForCausalLM.from_pretrained(tmp_path).device.type == "meta"


def test_ranks_wait_half_an_hour_for_the_first_to_write_its_model():
    from torch.distributed.distributed_c10d import Backend, _get_default_timeout

    # verl names this backend, and no time limit.
    assert _get_default_timeout(Backend("cpu:gloo,cuda:nccl")) >= timedelta(minutes=30)


def test_the_doctor_finds_nothing_wrong():
    checks = diagnose()
    assert [check for check in checks if not check.ok] == []
    assert {"extra 'gpu'", "accelerate", "verl plugin"} <= {check.name for check in checks}
