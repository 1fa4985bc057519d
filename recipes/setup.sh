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
wanted="$root $(cat "$root/pyproject.toml" "$root"/recipes/*.txt "$0" | cksum)"
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit 0

python=${PYTHON:-python3}
[[ -x $venv/bin/python ]] && python=$venv/bin/python
"$python" "$root/recipes/check_system.py" "$profile"
echo "Setting up $venv ($profile)" >&2
[[ -x $venv/bin/python ]] || "$python" -m venv "$venv"
pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
uv_install() { "$venv/bin/uv" pip install --quiet --system-certs --compile-bytecode --python "$venv/bin/python" "$@"; }
[[ -x $venv/bin/uv ]] || pip_install uv
# uv splits this path at spaces, so it gets a descriptor in its place.
install_stack() { uv_install --overrides <(cat "$root/recipes/overrides.txt") "$@"; }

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
  install_stack --excludes <(printf '%s\n' torchvision torchaudio gradio) --editable "$root[dense,verl,sft,dev]"
  # It does import torchaudio, so an empty module stands in.
  "$venv/bin/python" -c 'import importlib.util, pathlib, sysconfig
importlib.util.find_spec("torchaudio") or pathlib.Path(sysconfig.get_path("purelib"), "torchaudio.py").touch()'
  ;;
gpu)
  install_stack --requirements "$root/recipes/requirements-gpu.txt" --editable "$root"
  # An install adds and upgrades, but never removes. Beside this package, torch cannot compile a kernel.
  "$venv/bin/uv" pip uninstall --quiet --python "$venv/bin/python" nvidia-cuda-nvrtc-cu12
  ;;
*) echo "Unknown profile '$profile': choose base, cpu or gpu." >&2 && exit 2 ;;
esac
if [[ $profile != gpu ]]; then
  # An editable install comes with no bytecode.
  "$venv/bin/python" -m compileall -q "$root/verl_puer"
  # Numba compiles its loops at their first use, so a small run here spares the user's first run that wait.
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  "$venv/bin/puer" resolve "$root"/examples/customers/{crm,shop}.csv --out "$scratch/run" &>"$scratch/log" ||
    { cat "$scratch/log" >&2 && exit 1; }
fi
echo "$wanted" >"$stamp"
