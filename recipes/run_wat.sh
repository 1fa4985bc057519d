#!/usr/bin/env bash
# The wdc-watches benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-watches \
  --domain "watches, as web shops offer them" \
  --instruction "A match is the same watch, in any language, which its reference number usually shows." \
  "$@"
