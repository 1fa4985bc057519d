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
# The Blocker's table follows these two lines.
"$puer" evaluate runs/quickstart --gold $data/gold.csv 2>/dev/null | sed -n '1,2s/^/  /p'
echo
echo "Next, open runs/quickstart/report.html, or match your own tables (docs/tutorial.md):"
echo "  $puer match LEFT RIGHT --out runs/mine"
