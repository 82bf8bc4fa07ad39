#!/bin/sh
# Usage: base.sh IMAGE
# Prints the name of a base that the engine holds: IMAGE if it can be had, or else a Debian made
# from apt's mirror, which is kept for the next run. "bootstrap" as IMAGE asks no registry.
set -eu
wanted=$1
made=localhost/gemmd-base:bookworm
engine=$("$(dirname "$0")/engine.sh")

holds() {
    $engine image inspect "$1" >/dev/null 2>&1
}

if [ "$wanted" != bootstrap ]; then
    if holds "$wanted" || $engine pull "$wanted" >&2; then
        echo "$wanted"
        exit 0
    fi
    echo "$wanted cannot be pulled, so the base is $made, made by mmdebstrap." >&2
fi

if ! holds $made; then
    archive=$(mktemp --suffix .tar)
    trap 'rm -f "$archive"' EXIT
    "$(dirname "$0")/bootstrap.sh" "$archive" >&2
    $engine import "$archive" $made >&2
fi
echo $made
