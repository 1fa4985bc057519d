#!/usr/bin/env bash
# The wdc-computers benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-computers \
  --domain "computers and their parts, as web shops offer them" \
  --instruction "A match is the same product, in any language. Another capacity or part number is another product." \
  "$@"
