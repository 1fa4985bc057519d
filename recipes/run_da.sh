#!/usr/bin/env bash
# The dblp-acm benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" dblp-acm "$@"
