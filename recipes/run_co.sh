#!/usr/bin/env bash
# The company benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" company \
  --domain "companies, in an encyclopedia article and on a home page" \
  --instruction "A match is the same company." \
  "$@"
