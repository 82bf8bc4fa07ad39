#!/bin/sh
# Usage: bootstrap.sh TARGET [MMDEBSTRAP_OPTION]...
# Makes the smallest Debian 12 that has apt, as a directory or a .tar, from this machine's mirror.
set -eu
suite=bookworm
target=$1
shift

# shellcheck disable=SC2016 # the format is apt's, not the shell's
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" 'Origin: Debian' | head -1)
mmdebstrap --variant=apt "$@" $suite "$target" ${mirror:+"$mirror"}
