#!/bin/sh
# Prints the command of the first container engine that works, or of $ENGINE if that does.
# Being installed is not enough: docker may be a client with no daemon.
set -eu

candidates=${ENGINE:-docker podman}
for engine in $candidates; do
    # crun, podman's default, refuses hosts that mount both versions of cgroups.
    if [ "$engine" = podman ] && command -v runc >/dev/null; then
        engine="podman --runtime runc"
    fi
    if $engine info >/dev/null 2>&1; then
        echo "$engine"
        exit 0
    fi
done
echo "No container engine works here (tried: $candidates). Its \"info\" command says why." >&2
exit 1
