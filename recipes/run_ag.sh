#!/usr/bin/env bash
# The amazon-google benchmark. run.sh describes the options.
exec bash "$(dirname "$0")/run.sh" amazon-google "$@"
