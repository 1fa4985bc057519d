#!/usr/bin/env bash
# The wdc-watches benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" wdc-watches "$@"
