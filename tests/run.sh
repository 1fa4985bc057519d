#!/usr/bin/env bash
# Sets up the environment if needed, then runs the tests.
# usage: run.sh [--slow | --full] [pytest options]
#   (none)  the quick tests
#   --slow  also the real trainers and the packaging checks, as in CI
#   --full  also the longest ones
set -euo pipefail
cd "$(dirname "$0")/.."
case ${1:-} in
--full) selection="" && shift ;;
--slow) selection="not full" && shift ;;
*) selection="not slow and not full" ;;
esac
bash recipes/setup.sh cpu
export PATH=${PUER_VENV:-$PWD/.venv}/bin:$PATH
# Tests on the public benchmarks are skipped without this folder.
if [[ -z ${PUER_DATA_DIR:-} && -d ../shared/data ]]; then export PUER_DATA_DIR=$PWD/../shared/data; fi
exec python -m pytest -m "$selection" "$@"
