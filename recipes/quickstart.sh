#!/usr/bin/env bash
# Sets up the environment if needed, then matches the bundled synthetic example.
set -euo pipefail
cd "$(dirname "$0")/.."
bash recipes/setup.sh base
puer=${PUER_VENV:-.venv}/bin/puer
data=examples/products
"$puer" match $data/left.csv $data/right.csv --known $data/known.csv --out runs/quickstart "$@"
echo
echo "Against the example's full list of matches:"
"$puer" evaluate runs/quickstart --gold $data/gold.csv
