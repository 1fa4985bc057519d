#!/usr/bin/env bash
# The wdc-cameras benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-cameras \
  --domain "cameras and their accessories, as web shops offer them" \
  --instruction "A match is the same product, in any language. Another kit or colour is another product." \
  "$@"
