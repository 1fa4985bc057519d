#!/usr/bin/env bash
# The amazon-google benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" amazon-google \
  --domain "software products, as two shops list them" \
  --instruction "A match is the same product in the same version and edition. An upgrade or an academic licence is another product." \
  "$@"
