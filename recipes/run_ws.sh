#!/usr/bin/env bash
# The wdc-all benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-all \
  --domain "computers, cameras, shoes and watches, as web shops offer them" \
  --instruction "A match is the same product, in any language. Another variant or colour is another product." \
  "$@"
