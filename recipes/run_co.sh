#!/usr/bin/env bash
# The company benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" company "$@"
