#!/usr/bin/env bash
# Runs pyJedAI and Splink on the first draw of each set in $PUER_DATA_DIR, from an environment of their own.
# usage: run.sh SET ...
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
venv=${PEERS_VENV:-$here/../../.venv-peers}
if [[ ! -x $venv/bin/python ]]; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement "$here/requirements.txt"
fi
for set in "$@"; do
  for tool in pyjedai splink; do
    OMP_NUM_THREADS=1 "$venv/bin/python" "$here/peers.py" "$tool" "${PUER_DATA_DIR:?}/$set"
  done
done
