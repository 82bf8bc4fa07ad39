#!/bin/sh
# Unpacks the distribution's prometheus and promtool into DIRECTORY/usr/bin, without root.
# Installing the package would also start a daemon that listens on every interface.
set -eu

mkdir -p "$1"
cd "$1"
if ! command -v apt-get >/dev/null; then
    echo "There is no apt here: the tests need prometheus and promtool on the PATH"
    exit 0
fi

download() {
    # Newer releases have promtool in a package of its own.
    # shellcheck disable=SC2046 # one word or none
    apt-get "$@" -qq download prometheus $(apt-cache "$@" pkgnames promtool)
}

rm -f ./*.deb
if ! download; then
    echo "The system's package lists are missing or stale, so this fetches its own"
    mkdir -p apt/partial
    set -- -o Dir::State::Lists="$PWD/apt" -o Dir::Cache="$PWD/apt"
    # One unreachable repository fails the update, though it may hold nothing that we need.
    apt-get "$@" -qq update || true
    download "$@"
fi
for package in ./*.deb; do
    dpkg-deb --extract "$package" .
done
rm -rf apt ./*.deb
