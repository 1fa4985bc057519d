#!/usr/bin/env bash
# The abt-buy benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" abt-buy "$@"
