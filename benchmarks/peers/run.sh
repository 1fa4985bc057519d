#!/usr/bin/env bash
# Runs verl-puer, pyJedAI and Splink on the first draw of each set in $PUER_DATA_DIR, each on one thread.
# The other two get an environment of their own. On fake-1000 and historical-50k, only Splink runs beside it.
# usage: run.sh SET ...
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
venv=${PEERS_VENV:-$here/../../.venv-peers}
if [[ ! -x $venv/bin/python ]]; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement "$here/requirements.txt"
fi
bash "$here/../../recipes/setup.sh" base
export OMP_NUM_THREADS=1
for set in "$@"; do
  "${PUER_VENV:-$here/../../.venv}/bin/puer" benchmark "$set" --draws 1 --json
  if [[ -d ${PUER_DATA_DIR:?}/entities/$set ]]; then
    "$venv/bin/python" "$here/splink_people.py" "$PUER_DATA_DIR/entities/$set" 1
  else
    for tool in pyjedai splink; do "$venv/bin/python" "$here/peers.py" "$tool" "$PUER_DATA_DIR/$set"; done
  fi
done
