#!/bin/sh
# Usage: install.sh BUILD
# make install and uninstall from a fresh clone, so only what is committed counts.
set -eu
. tests/deploy/support.sh
prefix="$scratch/a prefix"
unit=$prefix/lib/systemd/system/gemmd.service

make_in_clone() {
    make --silent -C "$scratch/clone" BUILD=build "$@"
}

files_under() {
    (cd "$1" && find . -type f | sort | xargs)
}

git clone --quiet --depth 1 "file://$PWD" "$scratch/clone"
# Compiling is not on trial here, so the clone gets BUILD's objects, dated after its sources.
mkdir "$scratch/clone/build"
cp --recursive "$1/flags" "$1/obj" "$scratch/clone/build"
make_in_clone install PREFIX="$prefix"

make_in_clone install DESTDIR="$scratch/stage" PREFIX=/opt
expect_equal "DESTDIR stages the files" "$(files_under "$scratch/stage")" \
    "./opt/bin/gemmd ./opt/lib/systemd/system/gemmd.service ./opt/share/man/man1/gemmd.1"
expect "the unit leaves DESTDIR out" "$(cat "$scratch/stage/opt/lib/systemd/system/gemmd.service")" \
    'ExecStart="/opt/bin/gemmd"'
make_in_clone uninstall DESTDIR="$scratch/stage" PREFIX=/opt
expect_equal "uninstall removes them" "$(files_under "$scratch/stage")" ""

rm -rf "$scratch/clone"
check_program "$prefix/bin/gemmd"

expect_equal "the manual has an entry for each flag" \
    "$(sed -n '/^\.TP/ { n; s/\\-/-/g; s/^\\fB\(--[a-z-]*\).*/\1/p; }' "$prefix/share/man/man1/gemmd.1")" \
    "$("$prefix/bin/gemmd" --help | sed -n 's/^  \(--[a-z-]*\).*/\1/p')"

expect_equal "systemd accepts the unit" "$(systemd-analyze verify --man=no "$unit" 2>&1)" ""
# The threshold is in tenths, on a scale from 0 (confined) to 10.
exposure=$(systemd-analyze security --offline=true --threshold=20 "$unit") || fail "$exposure"
echo "ok: $(echo "$exposure" | tail -1)"
