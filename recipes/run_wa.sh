#!/usr/bin/env bash
# The walmart-amazon benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" walmart-amazon \
  --domain "electronics and office products, as two shops list them" \
  --instruction "A match is the same model. Another colour, size or capacity is another product." \
  "$@"
