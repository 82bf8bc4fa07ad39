#!/bin/sh
# Usage: unpack-packages.sh DIRECTORY ARCHITECTURE PACKAGE...
# Unpacks packages without installing them, and so without root. ARCHITECTURE may be "native". A
# name that ends in "?" is left out if the distribution has no such package.
set -euf

mkdir -p "$1"
cd "$1"
architecture=$2
shift 2
wanted=$*
if ! command -v apt-get >/dev/null; then
    echo "There is no apt here. The tests need this system's equivalents of: $wanted"
    exit 0
fi

download() {
    names=
    for name in $wanted; do
        case $name in
        *\?) names="$names $(apt-cache "$@" pkgnames "${name%\?}")" ;;
        *) names="$names $name" ;;
        esac
    done
    # shellcheck disable=SC2086 # one word for each package
    apt-get "$@" -qq download $names
}

find . -maxdepth 1 -name '*.deb' -delete
if [ "$architecture" != native ] || ! download; then
    echo "Fetching package lists of its own for: $wanted"
    mkdir -p apt/partial
    set -- -o Dir::State::Lists="$PWD/apt" -o Dir::Cache="$PWD/apt" -o Dir::State::status=/dev/null
    [ "$architecture" = native ] ||
        set -- "$@" -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
    # One unreachable repository fails the update, though it may hold nothing that we need.
    apt-get "$@" -qq update || true
    download "$@"
fi
find . -maxdepth 1 -name '*.deb' -exec dpkg-deb --extract {} . \; -delete
rm -rf apt
