#!/usr/bin/env bash
# The dblp-scholar benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" dblp-scholar \
  --domain "computer science papers, in a bibliography and in a noisy search index" \
  --instruction "A match is the same publication, even where its authors or venue are garbled or missing." \
  "$@"
