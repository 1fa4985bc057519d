#!/usr/bin/env bash
# The walmart-amazon benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" walmart-amazon "$@"
