#!/usr/bin/env bash
# Makes the virtual environment and installs this checkout into it. Does nothing when it is up to date.
# usage: setup.sh base|cpu|gpu
#   base  what the `compact` preset needs
#   cpu   also the dense, verl, sft and dev extras, with a CPU build of torch where one is available
#   gpu   the pinned stack of requirements-gpu.txt; keep it apart from `cpu`, whose torch and FAISS it would clash with
# The environment is $PUER_VENV, by default .venv in the checkout.
set -euo pipefail
profile=${1:?usage: setup.sh base|cpu|gpu}
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${PUER_VENV:-$root/.venv}
stamp=$venv/puer-$profile.stamp
wanted="$root $(cat "$root/pyproject.toml" "$root/recipes/requirements-gpu.txt" "$0" | cksum)"
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit 0

echo "Setting up $venv ($profile)" >&2
if [[ ! -x $venv/bin/python ]]; then
  "${PYTHON:-python3}" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: name one in $PYTHON.")'
  "${PYTHON:-python3}" -m venv "$venv"
fi
pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
uv_install() { "$venv/bin/uv" pip install --quiet --system-certs --compile-bytecode --python "$venv/bin/python" "$@"; }
[[ -x $venv/bin/uv ]] || pip_install uv

case $profile in
base) uv_install --editable "$root" ;;
cpu)
  if ! "$venv/bin/python" -m pip show --quiet torch 2>/dev/null; then
    # First a CPU wheel that pip is configured to find, then PyTorch's own, then whichever build there is.
    pip_install --no-deps --no-compile torch==2.13.0+cpu 2>/dev/null ||
      uv_install --torch-backend cpu torch==2.13.0 ||
      uv_install torch==2.13.0
  fi
  # LLaMA-Factory asks for these three, but text training uses none, and the first two need a CUDA build of torch.
  uv_install --excludes <(printf '%s\n' torchvision torchaudio gradio) --editable "$root[dense,verl,sft,dev]"
  # It does import torchaudio, so an empty module stands in.
  "$venv/bin/python" -c 'import importlib.util, pathlib, sysconfig
importlib.util.find_spec("torchaudio") or pathlib.Path(sysconfig.get_path("purelib"), "torchaudio.py").touch()'
  ;;
gpu) uv_install --requirements "$root/recipes/requirements-gpu.txt" --editable "$root" ;;
*) echo "Unknown profile '$profile': choose base, cpu or gpu." >&2 && exit 2 ;;
esac
echo "$wanted" >"$stamp"
