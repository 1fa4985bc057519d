#!/usr/bin/env bash
# Runs one of the paper's benchmarks: sets up what its configuration needs, gets the data, matches and scores.
# usage: run.sh SET [--config PRESET_OR_YAML] [--out RUN] [--trial | --dry-run] [key=value ...]     (--help lists the rest)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export PUER_VENV=${PUER_VENV:-$root/.venv}
recipe() { "$PUER_VENV/bin/python" -m verl_puer.cli.recipe --downloads "$root/data" "$@"; }

# The small base install checks the configuration and the node, before gigabytes are downloaded.
bash "$root/recipes/setup.sh" base
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT
recipe --profile-file "$answer" "$@"
profile=$(<"$answer")
rm "$answer"
[[ -n $profile ]] || exit 0 # --help

[[ $profile == gpu ]] && PUER_VENV=$PUER_VENV-gpu
bash "$root/recipes/setup.sh" "$profile"
export PATH=$PUER_VENV/bin:$PATH
# exec, so that a signal sent to this script reaches the run.
exec python -m verl_puer.cli.recipe --downloads "$root/data" "$@"
