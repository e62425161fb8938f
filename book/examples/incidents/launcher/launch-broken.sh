#!/bin/sh
# Starts a command with the live key in ACME_KEY.
set -eu
PATH="$PATH:$(dirname "$0")"
case "${1-}" in
    dry | live) mode=$1; shift ;;
    *) echo "usage: $0 dry|live COMMAND..." >&2; exit 2 ;;
esac

# ANCHOR: launch
key=$(resolve-key)
rm -rf state
if [ "$mode" = dry ]; then
    echo "would start: $*"
    exit
fi
ACME_KEY=$key exec "$@"
# ANCHOR_END: launch
