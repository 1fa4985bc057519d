#!/usr/bin/env bash
# The dblp-acm benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" dblp-acm \
  --domain "computer science papers, as two bibliographies list them" \
  --instruction "A match is the same publication. A paper's conference and journal versions are two." \
  "$@"
