#!/bin/sh
# Installs those of the named Debian packages that are missing. Where it cannot or may not, it
# names them and lets the build go on, since their contents may have been installed another way.
set -eu

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "gemmd needs this system's equivalents of these Debian packages: $*"
    exit 0
fi

# A parallel make may ask for several lists at once, and apt takes one caller at a time.
exec 9<"$0"
flock 9

missing=
for package; do
    # shellcheck disable=SC2016 # the format is dpkg's, not the shell's
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
echo "Missing packages:$missing"

if [ "${AUTO_INSTALL:-1}" != 1 ]; then
    echo "AUTO_INSTALL is off. To install them: sudo apt-get install$missing"
    exit 0
fi

sudo=
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "There is no sudo here. To install them, as root: apt-get install$missing"
        exit 0
    fi
    sudo=sudo
fi

apt_get() {
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" 9<&-
}

echo "Installing them${sudo:+ with sudo} (AUTO_INSTALL=0 turns this off)"
# One unreachable repository fails the update, though it may hold nothing that we need.
apt_get update || true
# shellcheck disable=SC2086 # one word for each package
apt_get install --no-install-recommends $missing
