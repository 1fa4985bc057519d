#!/usr/bin/env bash
# The abt-buy benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" abt-buy \
  --domain "consumer electronics, as two shops list them" \
  --instruction "A match is the same model, which its model number usually shows." \
  "$@"
