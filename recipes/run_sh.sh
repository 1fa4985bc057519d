#!/usr/bin/env bash
# The wdc-shoes benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-shoes \
  --domain "shoes, as web shops offer them" \
  --instruction "A match is the same model in the same colours, in any language." \
  "$@"
