#!/usr/bin/env bash
# The wdc-shoes benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-shoes "$@"
